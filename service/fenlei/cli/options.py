"""Options that several commands share."""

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
Device = Annotated[DeviceName, typer.Option(help="auto takes CUDA when it works.")]
Threads = Annotated[
    int | None, typer.Option(min=1, max=1024, help="By default, the cores that may be used.")
]
TextColumns = Annotated[
    list[str] | None,
    typer.Option(
        "--text-column",
        metavar="COLUMN",
        help="The text's column, by name or number from 1. Repeat to join several.",
    ),
]
LabelColumns = Annotated[
    list[str] | None,
    typer.Option(
        "--label-column",
        metavar="COLUMN",
        help="The label's column, by name or number from 1. Repeat for a 0/1 column per label.",
    ),
]
LabelSeparator = Annotated[
    str | None, typer.Option(metavar="MARK", help="A text has several labels, joined by this mark.")
]
SingleLabel = Annotated[
    bool, typer.Option("--single-label", help="Each cell is one label, even if it looks like more.")
]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The workbook's sheet.")]
Encoding = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The table's encoding, such as gbk. By default, it is detected."
    ),
]
NoHeader = Annotated[
    bool, typer.Option("--no-header", help="The first row is data. Name the columns by number.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Write a page of figures and mistakes.")
]
TableOut = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="A .csv, .tsv, .xlsx or .jsonl file. By default, CSV is printed."
    ),
]
