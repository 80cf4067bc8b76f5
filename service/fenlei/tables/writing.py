"""Writes rows as CSV, TSV or JSON Lines."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

import orjson

from fenlei.atomic import write_atomically
from fenlei.errors import DataError, quoted

Cells = Sequence[str | float | None]

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_is_formula = re.compile(r"\s*(?![+-][0-9]+(?:\.[0-9]+)?\Z)[=+@＝＋＠－-]").match


def write_table(path: Path | None, header: list[str], rows: Iterable[Cells]) -> None:
    """Write in the format that the name ends in, or CSV to standard output."""
    if path is None:
        _write_delimited(sys.stdout.buffer, "utf-8", ",", header, rows)
        return
    suffix = path.suffix.lower()
    if suffix not in (*_SEPARATORS, ".jsonl"):
        raise DataError(f"Cannot write {quoted(path)}. End its name in .csv, .tsv or .jsonl.")
    if suffix == ".jsonl" and len(set(header)) < len(header):
        raise DataError(
            "JSON Lines needs a different name for each column. Rename them, or use .csv."
        )
    try:
        with write_atomically(path) as file:
            if suffix == ".jsonl":
                for row in rows:
                    file.write(orjson.dumps(dict(zip(header, row, strict=True))) + b"\n")
            else:
                # Without the byte-order mark, Excel reads the file in the local code page.
                _write_delimited(file, "utf-8-sig", _SEPARATORS[suffix], header, rows)
    except OSError as error:
        raise DataError(
            f"Cannot write {quoted(path)}: {error.strerror}. Choose another --out."
        ) from error


def _write_delimited(
    file: BinaryIO, encoding: str, separator: str, header: list[str], rows: Iterable[Cells]
) -> None:
    stream = io.TextIOWrapper(file, encoding, newline="")
    try:
        writer = csv.writer(stream, delimiter=separator)
        writer.writerow(_as_text(header))
        writer.writerows(map(_as_text, rows))
    finally:
        stream.detach()


def _as_text(cells: Cells) -> Cells:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    return [f"'{cell}" if isinstance(cell, str) and _is_formula(cell) else cell for cell in cells]
