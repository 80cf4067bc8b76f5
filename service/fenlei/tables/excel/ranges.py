"""Fits added columns into a sheet's ranges: filters, tables, merged cells and hidden columns.

Sorting by a filter or an Excel table moves only the cells in its range. Added columns outside it
would stay behind, and end up beside the wrong rows.
"""

import logging
import re
from dataclasses import dataclass
from functools import cache
from html import escape

from fenlei.tables.excel.writing import column_letters
from fenlei.tables.table import Cells

logger = logging.getLogger(__name__)

_RANGE = re.compile(
    rb"(<(?:\w+:)?(dimension|autoFilter|table|sortState)\b[^>]*?\sref=[\"'][A-Z]+(\d+):)([A-Z]+)"
)
_MERGE = re.compile(rb"mergeCell\s+ref=[\"']([A-Z]+)\d+:([A-Z]+)(\d+)")
_HIDDEN_COLUMNS = re.compile(rb"<(\w+:|)col\s[^>]*?\bhidden=[\"'](?:1|true)[^>]*?(?:/>|></\1col>)")
_BOUND = re.compile(rb"\b(min|max)=[\"'](\d+)[\"']")
_USUAL_WIDTH = 12
_COLUMN_IDS = re.compile(rb"tableColumn\b[^>]*?\sid=[\"'](\d+)")
_COLUMN_COUNT = re.compile(rb"(?<=tableColumns)\s+count=[\"']\d+[\"']")
_COLUMNS_END = re.compile(rb"</(\w+:|)tableColumns>")
# A table with no header row, or one that a query fills, cannot simply take more columns.
_IS_FIXED = re.compile(rb"\s(headerRowCount=[\"']0|tableType=[\"'](queryTable|xml))")


@cache
def column_number(letters: bytes) -> int:
    """Turn column letters into a number, counting A as 0."""
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters))) - 1


@dataclass
class AddedColumns:
    """Describes the first added row by its number, its first column (from 0) and its cells."""

    line: int
    start: int
    cells: Cells

    def avoid_merges(self, xml: bytes) -> None:
        """Move past a merged cell that reaches out of the table, and would cover the new cells."""
        merges = (each for each in _MERGE.findall(xml) if int(each[2]) >= self.line)
        for first, last in sorted((column_number(a), column_number(b)) for a, b, _ in merges):
            # One that begins further left is a note under the table.
            if self.start - 1 <= first < self.start + len(self.cells):
                self.start = max(self.start, last + 1)

    def unhide(self, xml: bytes) -> bytes:
        """Sheets often hide the unused columns beside a table. The new ones must be visible."""

        def split(found: re.Match[bytes]) -> bytes:
            bounds = {name: int(number) for name, number in _BOUND.findall(found[0])}
            low, high = bounds[b"min"], bounds[b"max"]  # These count from 1.
            first, last = max(low, self.start + 1), min(high, self.start + len(self.cells))
            if first > last:
                return found[0]
            shown = b'<%bcol min="0" max="0" width="%d"/>' % (found[1], _USUAL_WIDTH)
            parts = [(found[0], low, first - 1), (shown, first, last), (found[0], last + 1, high)]
            return b"".join(_with_bounds(*part) for part in parts if part[1] <= part[2])

        return _HIDDEN_COLUMNS.sub(split, xml)

    def widen_ranges(self, xml: bytes) -> bytes:
        """Widen the sheet's used range, and the table's ranges that end beside the columns."""

        def widen(found: re.Match[bytes]) -> bytes:
            last = column_number(found[4])
            is_header = int(found[3]) - (found[2] == b"sortState") == self.line
            if found[2] == b"dimension" or (is_header and last == self.start - 1):
                last = max(last, self.start + len(self.cells) - 1)
            return found[1] + column_letters(last).encode()

        return _RANGE.sub(widen, xml)

    def widen_table(self, xml: bytes) -> bytes:
        """An Excel table also lists its columns, under the names in its header."""
        widened, ids = self.widen_ranges(xml), list(map(int, _COLUMN_IDS.findall(xml)))
        if widened == xml:
            return xml
        if _IS_FIXED.search(xml) or not (end := _COLUMNS_END.search(widened)):
            logger.warning(
                "The Excel table cannot take more columns, so the new ones are outside it. "
                "Sorting or refreshing the table will leave them beside the wrong rows"
            )
            return xml
        columns = "".join(
            f'<{end[1].decode()}tableColumn id="{number}" name="{escape(str(name))}"/>'
            for number, name in enumerate(self.cells, max(ids) + 1)
        )
        widened = widened[: end.start()] + columns.encode() + widened[end.start() :]
        return _COLUMN_COUNT.sub(b' count="%d"' % (len(ids) + len(self.cells)), widened)


def _with_bounds(column: bytes, low: int, high: int) -> bytes:
    return _BOUND.sub(lambda at: b'%b="%d"' % (at[1], low if at[1] == b"min" else high), column)
