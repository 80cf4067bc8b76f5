"""`fenlei train`. It imports torch only when run, so that the other commands start quickly."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

import typer

from fenlei.cli import options
from fenlei.errors import FenleiError, SettingError, listed, quoted


def train(
    data: options.LabelledData,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to save the model.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a model that is there.")
    ] = False,
    arch: Annotated[str, typer.Option(metavar="NAME", help="mwmpcnn or iablstm.")] = "mwmpcnn",
    dev: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Rows to stop by. By default, a tenth of DATA."),
    ] = None,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Rows to measure the finished model on.")
    ] = None,
    text_column: options.TextColumns = None,
    label_column: options.LabelColumn = None,
    segmenter: Annotated[
        Literal["rjieba", "jieba", "char", "space"], typer.Option(help="How Chinese is cut.")
    ] = "rjieba",
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Fixes every random choice.")] = 0,
    device: options.Device = "auto",
    threads: options.Threads = None,
) -> None:
    """Train a model on a table of labelled texts."""
    _require_training_extra()
    from fenlei.bundle import check_destination
    from fenlei.tables.columns import Columns
    from fenlei.tables.labelled import read_labelled
    from fenlei.tokenizer import TokenizerSettings

    check_destination(out, overwrite)
    rows = read_labelled(data, Columns(text_column or (), label_column))
    same_columns = Columns(text_column or (), label_column, rows.text_columns, rows.label_column)
    dev_rows, test_rows = (
        read_labelled(path, same_columns) if path else None for path in (dev, test)
    )

    from fenlei_training.architectures import ARCHITECTURES
    from fenlei_training.pipeline import Plan, train_model

    if arch not in ARCHITECTURES:
        raise SettingError(f"--arch {quoted(arch)} is not one of {listed(list(ARCHITECTURES))}.")
    settings = ARCHITECTURES[arch].settings_type()
    plan = Plan(arch, settings, TokenizerSettings(segmenter=segmenter), seed, device, threads)
    for split, figures in train_model(plan, out, rows, dev_rows, test_rows).items():
        print(f"{split}: {figures.summary()}")
    print(f"Saved the model in {out}")


def _require_training_extra() -> None:
    if missing := [name for name in ("torch", "onnx", "gensim") if find_spec(name) is None]:
        raise FenleiError(
            f"Training needs {', '.join(missing)}. In fenlei's source folder, run "
            '`make install-training`, or: pip install -c constraints.txt ".[training]"'
        )
