"""CSV and TSV, as people really save them."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from fenlei.errors import DataError
from fenlei.tables import headers
from fenlei.tables.columns import Columns
from fenlei.tables.files import MOST_BYTES, Lines
from fenlei.tables.table import Row, Table

_SEPARATORS = "\t,;|"
_is_quoted_cell = re.compile(r'"[^"]*(?:""[^"]*)*"').fullmatch


def read_delimited(lines: Lines, columns: Columns) -> Table:
    csv.field_size_limit(MOST_BYTES)
    where, sample = lines.where, list(islice(lines, headers.SAMPLE_ROWS))
    start, separator, header = _find_layout(sample, columns, where)
    headers.note_start(where, start, has_header=header is None)
    records = _split_records(lines, start, separator, where, has_header=header is None)
    header = header or next(records)[1]
    remedy = f"Put a text that holds {separator!r} in quotes."
    return Table(
        where, header, headers.fit_to_header(records, len(header), where, remedy), lines.about
    )


def _find_layout(
    sample: list[str], columns: Columns, where: str
) -> tuple[int, str, list[str] | None]:
    """The line where the table starts, its separator, and names for columns that have none."""
    filled = [(at, line) for at, line in enumerate(sample, 1) if line.strip(_SEPARATORS + " \r\n")]
    candidates = []
    for separator in _SEPARATORS:
        records: list[Row] = []
        with suppress(DataError):  # The sample may end inside a quoted cell.
            records += _split_records(sample, 1, separator, where, has_header=False)
        if found := headers.without_header(records, columns):
            return found[0], separator, found[1]
        alone = ((at, next(csv.reader([line], delimiter=separator))) for at, line in filled)
        if best := headers.best_header(alone, columns):
            candidates.append((*best, separator))
    if not candidates:
        raise headers.empty(where)
    _, line, separator = max(candidates, key=lambda candidate: candidate[0])
    return line, separator, None


def _split_records(
    lines: Iterable[str], start: int, separator: str, where: str, has_header: bool
) -> Iterator[Row]:
    if separator == "\t" and _is_unquoted_tsv(lines, start):
        for number, line in enumerate(islice(lines, start - 1, None), start):
            yield number, line.rstrip("\r\n").split("\t")
        return
    # "text, label" as people type it: the space is then not part of a cell.
    spaced = has_header and f"{separator} " in next(islice(lines, start - 1, None))
    reader = csv.reader(
        islice(lines, start - 1, None), delimiter=separator, skipinitialspace=spaced, strict=True
    )
    number = start
    try:
        for cells in reader:
            yield number, cells
            number = start + reader.line_num
    except csv.Error as error:
        raise DataError(
            f"The row at line {number} of {where} has a stray or unclosed quote. "
            'Put the cell in quotes, and write each quote inside it twice ("").'
        ) from error


def _is_unquoted_tsv(lines: Iterable[str], start: int) -> bool:
    """Spreadsheets quote cells in a TSV file; programs mostly do not, and their quotes are text.

    It is unquoted if each line is a whole row and some cell could not have come from quoting.
    """
    tabs, has_bare_quote = None, False
    for line in islice(lines, start - 1, None):
        if line.count("\t") != tabs and line.strip():
            if tabs is not None:
                return False
            tabs = line.count("\t")
        if not has_bare_quote and '"' in line:
            cells = line.rstrip("\r\n").split("\t")
            has_bare_quote = any('"' in cell and not _is_quoted_cell(cell) for cell in cells)
    # With one column, every line of a quoted cell looks like a whole row.
    return has_bare_quote and (bool(tabs) or not _parses_as_quoted(lines, start))


def _parses_as_quoted(lines: Iterable[str], start: int) -> bool:
    try:
        for _ in csv.reader(islice(lines, start - 1, None), delimiter="\t", strict=True):
            pass
    except csv.Error:
        return False
    return True
