"""Writes rows as CSV, TSV, xlsx or JSON Lines."""

import csv
import datetime
import io
import json
import re
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from fenlei.atomic import write_atomically
from fenlei.errors import DataError, quoted
from fenlei.tables.files import check_output
from fenlei.tables.table import Typed, needs_files_extra

Cells = Sequence[str | float | None]

_is_formula = re.compile(r"\s*(?![+-][0-9]+(?:\.[0-9]+)?\Z)[=+@＝＋＠－-]").match
_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl")
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS, _EXCEL_LARGEST_EXACT = 2**20, 2**14, 32_767, 10**15


def check_table_out(path: Path, *inputs: Path | None) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise DataError(f"Cannot write {quoted(path)}. End its name in {', '.join(_SUFFIXES)}.")
    if path.suffix.lower() == ".xlsx" and not find_spec("xlsxwriter"):
        raise needs_files_extra(quoted(path))
    check_output(path, "--out", *inputs)


def write_table(path: Path | None, header: list[str], rows: Iterable[Cells]) -> None:
    """Write in the format that the name ends in, or CSV to standard output."""
    if path is None:
        _write_delimited("utf-8", ",", sys.stdout.buffer, header, rows)
        return
    # Without the byte-order mark, Excel reads the file in the local code page.
    with_mark = partial(_write_delimited, "utf-8-sig")
    writers = (partial(with_mark, ","), partial(with_mark, "\t"), _write_workbook, _write_json)
    try:
        with write_atomically(path) as file:
            writers[_SUFFIXES.index(path.suffix.lower())](file, header, rows)
    except OSError as error:
        raise DataError(
            f"Cannot write {quoted(path)}: {error.strerror}. Choose another --out."
        ) from error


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


def _write_workbook(file: BinaryIO, header: list[str], rows: Iterable[Cells]) -> None:
    import xlsxwriter

    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        options = {"constant_memory": True, "tmpdir": scratch, "remove_timezone": True}
        with xlsxwriter.Workbook(file, options) as book:
            sheet, moment = (
                book.add_worksheet(),
                book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
            )
            day = book.add_format({"num_format": "yyyy-mm-dd"})
            sheet.freeze_panes(1, 0)
            for row, cells in enumerate(chain([header], rows)):
                for column, cell in enumerate(cells):
                    value = cell.value if isinstance(cell, Typed) else cell
                    _check_fits(row, column, cell)
                    if isinstance(value, datetime.date):
                        has_time = isinstance(value, datetime.datetime)
                        sheet.write_datetime(row, column, value, moment if has_time else day)
                    elif isinstance(value, int | float) and abs(value) < _EXCEL_LARGEST_EXACT:
                        sheet.write(row, column, value)
                    elif cell:  # Always as a string, so that it is never a formula or a link.
                        text = str(cell).encode(errors="replace").decode()
                        _write_text(sheet, row, column, text)


def _write_text(sheet: Any, row: int, column: int, text: str) -> None:
    """XlsxWriter copies a string that looks like its own rich text into the file as markup."""
    if text.startswith("<r>") and text.endswith("</r>"):
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)


def _check_fits(row: int, column: int, cell: object) -> None:
    is_long = isinstance(cell, str) and len(cell) > _EXCEL_CHARACTERS
    if row >= _EXCEL_ROWS or column >= _EXCEL_COLUMNS or is_long:
        raise DataError(
            f"Row {row + 1:,} does not fit in Excel, which takes {_EXCEL_ROWS:,} rows and "
            f"{_EXCEL_CHARACTERS:,} characters a cell. Write .csv or .jsonl."
        )
