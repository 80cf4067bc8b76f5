"""Writes rows as CSV, TSV, xlsx or JSON Lines, and never over an input."""

import csv
import io
import json
import logging
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from fenlei.atomic import write_atomically
from fenlei.errors import DataError, quoted
from fenlei.tables.excel.copying import copy_with_columns, is_xlsx
from fenlei.tables.excel.writing import Choices, write_workbook
from fenlei.tables.files import STANDARD_INPUT
from fenlei.tables.table import Cells, ErrorCell, Row, Table, value_of

logger = logging.getLogger(__name__)

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl")
# A number such as -1,200.50, -5% or -$3 has no name or operator, so it is a harmless formula.
_SIGNED_NUMBER = r"[+-] ?[$€£¥￥]?\.?\d+(?:[.,'\s]\d+)*\.?(?:[eE][+-]?\d+)?\s?[%$€£¥元]?"
# A cell of dashes alone is a common way to write "no value".
_is_formula = re.compile(rf"\s*+(?!(?:{_SIGNED_NUMBER}|-+)\s*\Z)[=+@＝＋＠－-]").match


def check_table_out(path: Path | None, *inputs: Path | None) -> None:
    if path and path.suffix.lower() not in _SUFFIXES:
        raise DataError(f"Cannot write {quoted(path)}. End its name in {', '.join(_SUFFIXES)}.")
    check_output(path, "--out", *inputs)


def check_output(out: Path | None, option: str, *inputs: Path | None) -> None:
    """Refuse to write over an input or into an input folder. None stands for standard output."""
    if out and (not out.parent.is_dir() or out.is_dir()):
        raise DataError(
            f"Cannot write {quoted(out)}. Give {option} a file in a folder that exists."
        )
    name = f"{option} {quoted(out)}" if out else "Standard output"
    for source in filter(None, inputs):
        if _is_same_file(out, source):
            raise DataError(f"{name} is the input file. Choose another name.")
        if out and out.resolve().is_relative_to(source.resolve()):
            raise DataError(
                f"{name} quotes your texts, and must not be in {quoted(source)}. "
                "Choose another folder."
            )


def _is_same_file(out: Path | None, source: Path) -> bool:
    """Recognise the file under any name, including links and the shell's redirections."""
    with suppress(OSError):
        written = out.stat() if out else os.fstat(sys.stdout.fileno())
        read = os.fstat(sys.stdin.fileno()) if source == STANDARD_INPUT else source.stat()
        # A terminal is both the input and the output, which does no harm.
        return stat.S_ISREG(written.st_mode) and os.path.samestat(written, read)
    return False


@contextmanager
def _open_output(path: Path) -> Iterator[BinaryIO]:
    try:
        with write_atomically(path) as file:
            yield file
    except OSError as error:
        raise DataError(
            f"Cannot write {quoted(path)}: {error.strerror}. Choose another --out."
        ) from error


def write_table(
    path: Path | None, header: Cells, rows: Iterable[Cells], choices: Choices | None = None
) -> None:
    """Write in the format that the name ends in, or CSV to standard output."""
    if path is None:
        _write_delimited("utf-8", ",", sys.stdout.buffer, header, rows)
        return
    with _open_output(path) as file:
        match path.suffix.lower():
            case ".xlsx":
                write_workbook(file, header, rows, choices)
            case ".jsonl":
                _write_json(file, header, rows)
            case suffix:  # Without the byte-order mark, Excel would use the local code page.
                _write_delimited("utf-8-sig", "," if suffix == ".csv" else "\t", file, header, rows)


def write_with_columns(
    out: Path | None, source: Path, table: Table, names: Cells, rows: Iterable[tuple[Row, Cells]]
) -> None:
    """Write each row of `table` with its new cells. From xlsx to xlsx, the workbook is copied."""
    is_between_workbooks = out and out.suffix.lower() == ".xlsx" and table.sheet
    if out and table.sheet and is_between_workbooks and is_xlsx(source):
        header = [(table.header_line, names)] if table.header_line else []
        added = chain(header, ((line, new) for (line, _), new in rows))
        start = table.first_column + len(table.header)
        with _open_output(out) as file:
            copy_with_columns(source, file, table.sheet, start, added)
    else:
        if is_between_workbooks:
            logger.warning(
                f"The output has only the values of {table.where}, and no other sheet, title, "
                "format, formula, chart or macros. To keep all but macros, save it as xlsx first"
            )
        write_table(out, [*table.header, *names], ([*cells, *new] for (_, cells), new in rows))


def _write_delimited(
    encoding: str, separator: str, file: BinaryIO, header: Cells, rows: Iterable[Cells]
) -> None:
    stream = io.TextIOWrapper(file, encoding, "replace", newline="")
    try:
        csv.writer(stream, delimiter=separator).writerows(map(_as_text, chain([header], rows)))
    finally:
        stream.detach()


def _as_text(cells: Cells) -> Cells:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    shown = (cell.value if isinstance(cell, ErrorCell) else cell for cell in cells)
    return [f"'{cell}" if isinstance(cell, str) and _is_formula(cell) else cell for cell in shown]


def without_formula_guard(cell: str) -> str:
    """Undo `_as_text`, for a cell that fenlei wrote."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell


def _write_json(file: BinaryIO, header: Cells, rows: Iterable[Cells]) -> None:
    if len(set(header)) < len(header):
        raise DataError(
            "JSON Lines needs a different name for each column. Rename them, or use .csv."
        )
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    for row in rows:
        line = encode(dict(zip(header, map(value_of, row), strict=True))) + "\n"
        file.write(line.encode(errors="backslashreplace"))
