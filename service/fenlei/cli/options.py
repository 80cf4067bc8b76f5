"""Declares the options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

DeviceName = Literal["auto", "cuda", "cpu"]

Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A folder made by `fenlei train`.")]
LabelledData = Annotated[
    Path,
    typer.Argument(
        metavar="DATA", help="Texts and labels: CSV, Excel, JSON Lines, Parquet or a folder."
    ),
]
Device = Annotated[DeviceName, typer.Option(help="auto uses CUDA if it works.")]
Threads = Annotated[
    int | None, typer.Option(min=1, max=1024, help="By default, all available cores.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Write a report of figures and mistakes.")
]
TableOut = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="A .csv, .tsv, .xlsx or .jsonl file. By default, CSV is printed."
    ),
]
