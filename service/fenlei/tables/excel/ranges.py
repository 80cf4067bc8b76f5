"""Widens a sheet's ranges over added columns.

Sorting by a filter or an Excel table moves only the cells in its range. Added columns outside it
would stay behind, and end up beside the wrong rows.
"""

import re
from dataclasses import dataclass
from functools import cache
from html import escape

from fenlei.tables.excel.writing import column_letters
from fenlei.tables.table import Cells

_RANGE = re.compile(
    rb"(<(?:\w+:)?(dimension|autoFilter|table|sortState)\b[^>]*?\sref=[\"'][A-Z]+(\d+):)([A-Z]+)"
)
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
        if widened == xml or _IS_FIXED.search(xml) or not (end := _COLUMNS_END.search(widened)):
            return xml
        columns = "".join(
            f'<{end[1].decode()}tableColumn id="{number}" name="{escape(str(name))}"/>'
            for number, name in enumerate(self.cells, max(ids) + 1)
        )
        widened = widened[: end.start()] + columns.encode() + widened[end.start() :]
        return _COLUMN_COUNT.sub(b' count="%d"' % (len(ids) + len(self.cells)), widened)
