"""Defines `fenlei train`, which trains a model and saves it."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fenlei.cli import options
from fenlei.cli.table_options import reads_labelled_table
from fenlei.errors import SettingError, quoted
from fenlei_training.cli import options as training

if TYPE_CHECKING:
    from fenlei.tables.columns import Columns


@reads_labelled_table
def train(
    data: options.LabelledData,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to save the model.")],
    overwrite: training.Overwrite = False,
    like: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="Take this model's options, unless they are given."),
    ] = None,
    without: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OPTION", help="An option not to take with --like, such as recall. Repeatable."
        ),
    ] = None,
    arch: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="cascade (the default), transformer, blend, or a published network: mwmpcnn, "
            "iablstm, at-doucnn, textcnn, dac-rnn or cnnsvm.",
        ),
    ] = None,
    pretrained: training.Pretrained = None,
    effort: training.Effort = None,
    recipe: Annotated[
        Literal["default", "paper"] | None,
        typer.Option(help="paper takes the paper's own settings."),
    ] = None,
    config: training.Config = None,
    dev: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The validation set. By default, a tenth of DATA."),
    ] = None,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Rows to measure the finished model on.")
    ] = None,
    report: options.Report = None,
    recall: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL=SHARE", help="Find this share of a label's rows. Repeatable."),
    ] = None,
    *,
    columns: "Columns",
    vectors: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE", help="Word vectors, or skip-gram, cbow or random. Repeatable."
        ),
    ] = None,
    corpus: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Unlabelled texts for vectors or a teacher. Repeatable."),
    ] = None,
    teacher: Annotated[
        Path | None,
        typer.Option(
            metavar="MODEL", help="A model with the same labels, to distil into this one."
        ),
    ] = None,
    max_words: Annotated[
        int | None, typer.Option(help="The most words that the model knows.")
    ] = None,
    segmenter: Annotated[
        Literal["rjieba", "jieba", "char", "space"] | None,
        typer.Option(help="How Chinese is cut; rjieba by default."),
    ] = None,
    user_dict: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Chinese words to keep whole, as for jieba.")
    ] = None,
    stop_words: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Words to leave out, one a line.")
    ] = None,
    seed: training.Seed = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Print a line for each epoch.")
    ] = False,
) -> None:
    """Train a model on a table of labelled texts."""
    training.require_training_extra()
    from fenlei.bundle import read_manifest
    from fenlei.evaluation.report import check_report
    from fenlei.saving import check_destination
    from fenlei.tables.labelled import read_labelled

    if verbose:
        logging.getLogger("fenlei_training").setLevel(logging.DEBUG)
    check_destination(out, overwrite)
    if report:
        check_report(report, data, dev, test, out)
    recalls = dict(map(_parse_recall, recall or ()))
    earlier = None
    if like or without:
        from fenlei_training.like import EarlierModel

        earlier = EarlierModel(like, without or ())
        columns = earlier.complete_columns(columns)
    rows = read_labelled(data, columns)
    dev_rows, test_rows = (
        read_labelled(path, rows.columns_like(columns)) if path else None for path in (dev, test)
    )

    from fenlei_training.config import read_config
    from fenlei_training.data.dataset import Resources
    from fenlei_training.pipeline import train_model
    from fenlei_training.planning import Options, make_plan

    changes = read_config(config) if config else {}
    given = {
        "max_words": max_words,
        "segmenter": segmenter,
        "pretrained": pretrained,
        "effort": effort,
    }
    changes |= {name: value for name, value in given.items() if value is not None}
    resources = Resources(vectors or (), corpus or (), user_dict, stop_words, teacher)
    asked = Options(arch, recipe, changes, seed, recalls, resources, columns, [data], bool(dev))
    plan = make_plan(earlier.complete(asked) if earlier else asked, device, threads, report)
    for split, figures in train_model(plan, out, rows, dev_rows, test_rows, overwrite).items():
        print(f"{split}: {figures.summary()}")
    notes = read_manifest(out).training
    if "sent_on" in notes:
        print(f"{notes['sent_on']:.0%} of texts are sent on to the transformer")
    if "texts_per_second" in notes:
        print(f"It classifies about {notes['texts_per_second']:,} texts a second on this CPU")
    for line in notes["recalls"]:
        print(line)
    print(f"Saved the model in {out}")


def _parse_recall(value: str) -> tuple[str, float]:
    label, _, share = value.rpartition("=")
    try:
        return label.strip(), float(share)
    except ValueError:
        raise SettingError(f"--recall {quoted(value)} must look like abuse=0.9.") from None
