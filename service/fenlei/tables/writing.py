"""Writes rows as CSV, TSV, xlsx or JSON Lines."""

import csv
import io
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from fenlei.atomic import write_atomically
from fenlei.errors import DataError, quoted
from fenlei.tables.excel.writing import Cells, write_workbook
from fenlei.tables.outputs import check_output
from fenlei.tables.table import Typed

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl")
# Such as -1,200.50, -1.5e-3, -5% or -$3. It holds no name or operator, so it computes nothing.
_SIGNED_NUMBER = r"[+-] ?[$€£¥￥]?\.?\d+(?:[.,'\s]\d+)*\.?(?:[eE][+-]?\d+)?\s?[%$€£¥元]?"
# A cell of dashes alone is a common way to write "no value".
_is_formula = re.compile(rf"\s*+(?!(?:{_SIGNED_NUMBER}|-+)\s*\Z)[=+@＝＋＠－-]").match


def check_table_out(path: Path | None, *inputs: Path | None) -> None:
    """Without a path, the table goes to standard output."""
    if path and path.suffix.lower() not in _SUFFIXES:
        raise DataError(f"Cannot write {quoted(path)}. End its name in {', '.join(_SUFFIXES)}.")
    check_output(path, "--out", *inputs)


@contextmanager
def open_output(path: Path) -> Iterator[BinaryIO]:
    try:
        with write_atomically(path) as file:
            yield file
    except OSError as error:
        raise DataError(
            f"Cannot write {quoted(path)}: {error.strerror}. Choose another --out."
        ) from error


def write_table(path: Path | None, header: list[str], rows: Iterable[Cells]) -> None:
    """Write in the format that the name ends in, or CSV to standard output."""
    if path is None:
        _write_delimited("utf-8", ",", sys.stdout.buffer, header, rows)
        return
    # Without the byte-order mark, Excel reads the file in the local code page.
    with_mark = partial(_write_delimited, "utf-8-sig")
    writers = (partial(with_mark, ","), partial(with_mark, "\t"), write_workbook, _write_json)
    with open_output(path) as file:
        writers[_SUFFIXES.index(path.suffix.lower())](file, header, rows)


def _write_delimited(
    encoding: str, separator: str, file: BinaryIO, header: list[str], rows: Iterable[Cells]
) -> None:
    stream = io.TextIOWrapper(file, encoding, "replace", newline="")
    try:
        csv.writer(stream, delimiter=separator).writerows(map(_as_text, chain([header], rows)))
    finally:
        stream.detach()


def _as_text(cells: Cells) -> Cells:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    return [f"'{cell}" if isinstance(cell, str) and _is_formula(cell) else cell for cell in cells]


def _write_json(file: BinaryIO, header: list[str], rows: Iterable[Cells]) -> None:
    if len(set(header)) < len(header):
        raise DataError(
            "JSON Lines needs a different name for each column. Rename them, or use .csv."
        )
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    for row in rows:
        values = [cell.value if isinstance(cell, Typed) else cell for cell in row]
        line = encode(dict(zip(header, values, strict=True))) + "\n"
        file.write(line.encode(errors="backslashreplace"))
