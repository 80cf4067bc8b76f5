"""`fenlei train`. It imports torch only when run, so that the other commands start quickly."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

import typer

from fenlei.cli import options
from fenlei.errors import FenleiError


def train(
    data: options.LabelledData,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to save the model.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a model that is there.")
    ] = False,
    arch: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="blend, mwmpcnn, iablstm, at-doucnn, textcnn, dac-rnn or cnnsvm."
        ),
    ] = "blend",
    pretrained: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FOLDER|none",
            help="The encoder that gives blend its word vectors. By default, one for the language.",
        ),
    ] = None,
    effort: Annotated[
        Literal["fast", "normal", "best"] | None,
        typer.Option(help="How much time blend spends; normal by default."),
    ] = None,
    recipe: Annotated[
        Literal["default", "paper"], typer.Option(help="paper takes the paper's own settings.")
    ] = "default",
    config: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="Settings that replace the recipe's.")
    ] = None,
    dev: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Rows to stop by. By default, a tenth of DATA."),
    ] = None,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Rows to measure the finished model on.")
    ] = None,
    text_column: options.TextColumns = None,
    label_column: options.LabelColumn = None,
    vectors: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE", help="Word vectors, or skip-gram, cbow or random. Repeatable."
        ),
    ] = None,
    corpus: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="More texts to learn word vectors from. Repeatable."),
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
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Fixes every random choice.")] = 0,
    device: options.Device = "auto",
    threads: options.Threads = None,
) -> None:
    """Train a model on a table of labelled texts."""
    _require_training_extra()
    from fenlei.bundle import check_destination
    from fenlei.tables.columns import Columns
    from fenlei.tables.labelled import read_labelled

    check_destination(out, overwrite)
    rows = read_labelled(data, Columns(text_column or (), label_column))
    same_columns = Columns(text_column or (), label_column, rows.text_columns, rows.label_column)
    dev_rows, test_rows = (
        read_labelled(path, same_columns) if path else None for path in (dev, test)
    )

    from fenlei_training.config import choose_settings, read_config
    from fenlei_training.inputs import Knowledge
    from fenlei_training.pipeline import Plan, train_model

    changes = read_config(config) if config else {}
    given = {
        "max_words": max_words,
        "segmenter": segmenter,
        "pretrained": pretrained,
        "effort": effort,
    }
    changes |= {name: value for name, value in given.items() if value is not None}
    knowledge = Knowledge(vectors or (), corpus or (), user_dict, stop_words)
    plan = Plan(arch, choose_settings(arch, recipe, **changes), knowledge, seed, device, threads)
    for split, figures in train_model(plan, out, rows, dev_rows, test_rows).items():
        print(f"{split}: {figures.summary()}")
    print(f"Saved the model in {out}")


def _require_training_extra() -> None:
    if missing := [
        name
        for name in ("torch", "onnx", "gensim", "sklearn", "transformers")
        if find_spec(name) is None
    ]:
        raise FenleiError(
            f"Training needs {', '.join(missing)}. In fenlei's source folder, run "
            '`make install-training`, or: pip install -c constraints.txt ".[training]"'
        )
