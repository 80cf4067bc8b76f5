"""Reads CSV and TSV files."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from fenlei.errors import DataError
from fenlei.tables import headers
from fenlei.tables.columns import Columns
from fenlei.tables.files import Lines
from fenlei.tables.limits import MOST_CELL_CHARACTERS
from fenlei.tables.table import Row, Table

_SEPARATORS = "\t,;|"
_is_quoted_cell = re.compile(r'"[^"]*(?:""[^"]*)*"').fullmatch
_is_identifier = re.compile(r"[A-Za-z][\w-]{2,}", re.ASCII).fullmatch


def sample_delimited(lines: Lines) -> headers.Samples:
    csv.field_size_limit(MOST_CELL_CHARACTERS)
    return {each: headers.take_sample(_split_leniently(lines, each)) for each in _SEPARATORS}


def starts_with_header(samples: headers.Samples, columns: Columns) -> bool:
    """Tell whether a .txt file has a header. The sentence "by email, text, or phone" is none."""
    found = headers.find_known_header(samples, columns)
    if not found or not columns.has_text_column(found.names):
        return False
    rows = samples[found.separator]
    below = [cells for line, cells in rows if line > found.line]
    is_first = rows[0][0] == found.line
    if len(found.names) == 1:
        return is_first and len(found.names[0].split()) == 1
    if found.separator == "\t" or (is_first and headers.names_both(found.names, columns)):
        return True
    is_names = all(len(name.split()) <= 2 for name in found.names)
    is_even = bool(below) and all(len(cells) == len(found.names) for cells in below)
    return is_names and is_even and (is_first or headers.names_both(found.names, columns))


def read_delimited(lines: Lines, samples: headers.Samples, columns: Columns) -> Table:
    where = lines.where
    layout = headers.find_layout(samples, columns, where)
    records = _split_records(lines, layout, samples[layout.separator])
    header = next(records)[1] if layout.has_header else layout.names
    remedy = f"Put a text that holds {layout.separator!r} in quotes."
    rows = headers.fit_to_header(records, len(header), where, remedy)
    return Table(where, header, rows, lines.count, layout.line if layout.has_header else None)


def _split_leniently(lines: Lines, separator: str) -> Iterator[Row]:
    """Split without failing, since the separator may be wrong or a title may have a quote."""
    reader, number = csv.reader(lines, delimiter=separator), 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error:
        yield number, ["..."]  # The cell is too long, which is reported when the rows are read.


def _split_records(lines: Lines, layout: headers.Layout, sample: list[Row]) -> Iterator[Row]:
    start, separator = layout.line, layout.separator
    if separator == "\t" and _is_unquoted_tsv(lines, start):
        for number, line in enumerate(islice(lines, start - 1, None), start):
            yield number, line.rstrip("\r\n").split("\t")
        return
    # If the header is typed as "text, label", the space after a separator is not part of a cell.
    spaced = layout.has_header and any(name.startswith(" ") for name in layout.names[1:])
    reader = csv.reader(
        islice(lines, start - 1, None), delimiter=separator, skipinitialspace=spaced, strict=True
    )
    usual = {(at, _shape(cell)) for _, cells in sample for at, cell in enumerate(cells)}
    number = start
    try:
        for cells in reader:
            end = start + reader.line_num
            if end > number + 1 and _swallows_rows(cells, separator, usual):
                raise DataError(
                    f"A quote at line {number} of {lines.where} joins lines {number} to {end - 1}, "
                    "which look like separate rows. If they are, put each cell that has a quote "
                    'in quotes, with the quote written twice (""). If they are one row, save the '
                    "table as xlsx or JSON Lines."
                )
            yield number, cells
            number = end
    except csv.Error as error:
        too_long = f", or a cell of more than {MOST_CELL_CHARACTERS:,} characters"
        raise DataError(
            f"The row at line {number} of {lines.where} has a stray or unclosed quote"
            f"{too_long if 'limit' in str(error) else ''}. "
            'Put the cell in quotes, and write each quote inside it twice ("").'
        ) from error


def _shape(cell: str) -> str:
    """Reduce a cell to a pattern that similar ids, dates or one-word labels share."""
    return "word" if _is_identifier(cell) else re.sub(r"\d+", "0", cell[:40])


def _swallows_rows(cells: list[str], separator: str, usual: set[tuple[int, str]]) -> bool:
    """Tell whether each line of a quoted cell is a whole row that resembles the other rows."""
    joined = separator.join(cells)
    rows = [line.split(separator) for line in joined.splitlines() if line.strip()]
    if '"' in joined or len(rows) < 2 or any(len(row) != len(cells) for row in rows):
        return False
    quoted_at = next(at for at, cell in enumerate(cells) if "\n" in cell or "\r" in cell)
    swallowed = [
        (at, _shape(row[at]))
        for at in range(len(cells))
        if at != quoted_at
        for row in (rows[1:] if at < quoted_at else rows[:-1])
        if row[at]
    ]
    return 2 * sum(each in usual for each in swallowed) >= max(len(swallowed), 1)


def _is_unquoted_tsv(lines: Iterable[str], start: int) -> bool:
    """Spreadsheets quote cells in a TSV file; programs mostly do not, and their quotes are text.

    A file is unquoted if each line is a whole row and some cell could not have come from quoting.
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
