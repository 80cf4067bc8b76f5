"""Reads a CSV or TSV file, as people really save them, into a header and rows."""

import csv
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from fenlei.errors import DataError, quoted
from fenlei.tables.columns import SURELY_HEADER, Columns
from fenlei.tables.files import MOST_BYTES, read_lines

logger = logging.getLogger(__name__)

_SEPARATORS = "\t,;|"
_MOST_TITLE_ROWS = 30
_is_quoted_cell = re.compile(r'"(?:[^"]|"")*+"').fullmatch

Row = tuple[int, list[str]]


@dataclass
class Table:
    """`rows` gives each row that is not empty with its line number, as wide as the header."""

    where: str
    header: list[str]
    rows: Iterator[Row]


def read_table(path: Path, columns: Columns) -> Table:
    where = quoted(path)
    lines = read_lines(path)
    csv.field_size_limit(MOST_BYTES)
    start, separator = _find_header(lines, columns, where)
    if start:
        logger.info(
            "The header of %s is at line %d; what is above it is left out", where, start + 1
        )
    records = _split_records(lines, start, separator, where)
    _, header = next(records)
    return Table(where, header, _fit_to_header(records, len(header), separator, where))


def _find_header(lines: list[str], columns: Columns, where: str) -> tuple[int, str]:
    """The position and separator of the first line that looks most like a header."""
    filled = (at for at, line in enumerate(lines) if line.strip(_SEPARATORS + " \r\n"))
    candidates = []
    widest = dict.fromkeys(_SEPARATORS, 0)
    for position in islice(filled, _MOST_TITLE_ROWS):
        for separator in _SEPARATORS:
            cells = next(csv.reader([lines[position]], delimiter=separator))
            known = columns.recognise(cells)
            width = sum(1 for cell in cells if cell.strip())
            # Under a row as wide, a lone "question" or "review" is a value, not a column's name.
            if known < SURELY_HEADER and width <= widest[separator]:
                continue
            widest[separator] = width
            # A title fills one cell. Where two separators fit, the one that makes more cells wins.
            candidates.append(((known, width > 1, -position, len(cells)), position, separator))
    if not candidates:
        raise DataError(f"{where} is empty. It needs a header row, then one row for each text.")
    _, position, separator = max(candidates, key=lambda candidate: candidate[0])
    return position, separator


def _split_records(lines: list[str], start: int, separator: str, where: str) -> Iterator[Row]:
    if separator == "\t" and _is_unquoted_tsv(lines, start):
        for number, line in enumerate(islice(lines, start, None), start + 1):
            yield number, line.rstrip("\r\n").split("\t")
        return
    # "text, label" as people type it: the space is then not part of a cell.
    spaced = f"{separator} " in lines[start]
    reader = csv.reader(
        islice(lines, start, None), delimiter=separator, skipinitialspace=spaced, strict=True
    )
    number = start + 1
    try:
        for cells in reader:
            yield number, cells
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"The row at line {number} of {where} has a stray or unclosed quote. "
            'Put the cell in quotes, and write each quote inside it twice ("").'
        ) from error


def _is_unquoted_tsv(lines: list[str], start: int) -> bool:
    """Spreadsheets quote cells in a TSV file; programs mostly do not, and their quotes are text.

    It is unquoted if each line is a whole row and some cell could not have come from quoting.
    """
    tabs = lines[start].count("\t")
    has_bare_quote = False
    for line in islice(lines, start, None):
        if line.count("\t") != tabs and line.strip():
            return False
        if not has_bare_quote and '"' in line:
            cells = line.rstrip("\r\n").split("\t")
            has_bare_quote = any('"' in cell and not _is_quoted_cell(cell) for cell in cells)
    # With one column, every line of a quoted cell looks like a whole row.
    return has_bare_quote and (tabs > 0 or not _parses_as_quoted(lines, start))


def _parses_as_quoted(lines: list[str], start: int) -> bool:
    try:
        for _ in csv.reader(islice(lines, start, None), delimiter="\t", strict=True):
            pass
    except csv.Error:
        return False
    return True


def _fit_to_header(records: Iterator[Row], width: int, separator: str, where: str) -> Iterator[Row]:
    for number, cells in records:
        if len(cells) > width and "".join(cells[width:]).strip():
            raise DataError(
                f"Line {number} of {where} has {len(cells)} cells, and the header has {width}. "
                f"Put a text that holds {separator!r} in quotes."
            )
        if "".join(cells).strip():
            yield number, cells if len(cells) == width else (cells + [""] * width)[:width]
