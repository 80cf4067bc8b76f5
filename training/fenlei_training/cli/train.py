"""Defines `fenlei train`, which trains a model and saves it."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fenlei.cli import options
from fenlei.cli.table_options import reads_labelled_table
from fenlei.errors import DataError, SettingError, quoted
from fenlei_training.cli import options as training

if TYPE_CHECKING:
    from fenlei.tables.columns import Columns


@reads_labelled_table
def train(
    data: Annotated[
        list[Path],
        typer.Argument(
            metavar="DATA...",
            help="Texts and labels: CSV, Excel, JSON Lines, Parquet or a folder. For the same "
            "text, a later file's label wins.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to save the model.")],
    overwrite: training.Overwrite = False,
    labels: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The labels' names, one a line, each perhaps with ': a description'. Rows then "
            "need no label.",
        ),
    ] = None,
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
    columns: Columns,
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
    """Train a model on tables of texts, with their labels or a list of the labels' names."""
    training.require_training_extra()
    from fenlei.evaluation.report import check_report
    from fenlei.saving import check_destination
    from fenlei.tables.label_lists import read_label_list
    from fenlei.tables.several_files import read_several

    if verbose:
        logging.getLogger("fenlei_training").setLevel(logging.DEBUG)
    check_destination(out, overwrite)
    if report:
        check_report(report, *data, dev, test, out)
    recalls = dict(map(_parse_recall, recall or ()))
    earlier, names = None, read_label_list(labels) if labels else {}
    if like or without:
        from fenlei_training.like import EarlierModel

        earlier = EarlierModel(like, without or ())
        columns, names = earlier.complete_columns(columns), names or earlier.label_list
    rows = read_several(data, columns, list(names))
    dev_rows, test_rows = (
        read_several([path], rows.columns_like(columns), list(names)) if path else None
        for path in (dev, test)
    )
    for option, own in {"--dev": dev_rows, "--test": test_rows}.items():
        if own and not own.texts:
            raise DataError(f"No row of the {option} file has a label. Check --label-column.")
    if report and not (rows.texts or dev or test):
        raise SettingError("--report needs labelled rows. Give --test, or leave it out.")

    from fenlei_training.cli.summary import print_summary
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
    resources = Resources(vectors or (), corpus or (), user_dict, stop_words, teacher, names)
    asked = Options(arch, recipe, changes, seed, recalls, resources, columns, data, bool(dev))
    plan = make_plan(earlier.complete(asked) if earlier else asked, device, threads, report)
    print_summary(plan, out, rows, train_model(plan, out, rows, dev_rows, test_rows, overwrite))


def _parse_recall(value: str) -> tuple[str, float]:
    label, _, share = value.rpartition("=")
    try:
        return label.strip(), float(share)
    except ValueError:
        raise SettingError(f"--recall {quoted(value)} must look like abuse=0.9.") from None
