"""Finds a table's header among its first rows, or that it has none."""

import logging
from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice

from fenlei.errors import DataError
from fenlei.tables.columns import SURELY_HEADER, Columns
from fenlei.tables.table import Row

logger = logging.getLogger(__name__)

SAMPLE_ROWS = 5000
_MOST_TITLE_ROWS = 30

# How much a row looks like the header: by its names, by having several cells, by coming early.
Likeness = tuple[int, bool, int, int]


def _width(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def best_header(rows: Iterable[Row], columns: Columns) -> tuple[Likeness, int] | None:
    """With its line; None if all rows are empty."""
    best, widest = None, 0
    for line, cells in islice((row for row in rows if _width(row[1])), _MOST_TITLE_ROWS):
        known, width = columns.recognise(cells), _width(cells)
        # Under a row as wide, a lone "question" or "review" is a value, not a column's name.
        if known >= SURELY_HEADER or width > widest:
            widest = width
            # A title fills one cell. Where two separators fit, the one that makes more cells wins.
            found = (known, width > 1, -line, len(cells)), line
            best = max(best, found) if best else found
    return best


def without_header(sample: Iterable[Row], columns: Columns) -> tuple[int, list[str]] | None:
    """The first line and the columns' names, if these are texts and labels with no header.

    The label's column is the one that repeats itself, from its very first value on.
    """
    rows = list(dropwhile(lambda row: _width(row[1]) < 2, sample))
    if not rows or any(len(cells) > 2 and _width(cells[2:]) for _, cells in rows):
        return None
    pairs = [
        (a.strip(), b.strip()) for _, cells in rows if _width(cells) == 2 for a, b in [cells[:2]]
    ]
    if 2 * len(pairs) < sum(1 for _, cells in rows if _width(cells)):
        return None
    if any(all(columns.recognise([cell]) for cell in pair) for pair in pairs[:_MOST_TITLE_ROWS]):
        return None
    left, right = (len(set(column)) for column in zip(*pairs, strict=True))
    label_at = int(right < left)
    first = pairs[0]
    if left == right or not any(
        each != first and each[label_at] == first[label_at] for each in pairs
    ):
        return None
    # A header that stands under a title of two cells is no row of data.
    if any(columns.recognise([pair[1 - label_at]]) >= SURELY_HEADER for pair in pairs[:3]):
        return None
    return rows[0][0], ["text", "label"] if label_at else ["label", "text"]


def note_start(where: str, line: int, has_header: bool) -> None:
    if not has_header:
        logger.info("%s has no header: its rows begin at line %d", where, line)
    elif line > 1:
        logger.info("The header of %s is at line %d; what is above it is left out", where, line)


def empty(where: str) -> DataError:
    return DataError(f"{where} is empty. It needs a header row, then one row for each text.")


def fit_to_header(records: Iterable[Row], width: int, where: str, remedy: str) -> Iterator[Row]:
    for number, cells in records:
        if len(cells) > width and "".join(cells[width:]).strip():
            raise DataError(
                f"Line {number} of {where} has {len(cells)} cells, and the header has {width}. "
                + remedy
            )
        if "".join(cells).strip():
            yield number, cells if len(cells) == width else (cells + [""] * width)[:width]
