"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

DeviceName = Literal["auto", "cuda", "cpu"]

Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A folder made by `fenlei train`.")]
LabelledData = Annotated[
    Path,
    typer.Argument(metavar="DATA", help="A CSV or TSV file of texts and labels, gzipped or not."),
]
Device = Annotated[DeviceName, typer.Option(help="auto takes CUDA when it works.")]
Threads = Annotated[
    int | None, typer.Option(min=1, max=1024, help="By default, the cores that may be used.")
]
TextColumns = Annotated[
    list[str] | None,
    typer.Option(
        "--text-column", metavar="NAME", help="The text's column. Repeat to join several."
    ),
]
LabelColumn = Annotated[str | None, typer.Option(metavar="NAME", help="The label's column.")]
