"""What every format is read into."""

import datetime
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fenlei.errors import DataError

# A line's number, and its cells.
Row = tuple[int, list[str]]


@dataclass
class Table:
    """`rows` gives each row that is not empty, as wide as the header."""

    where: str
    header: list[str]
    rows: Iterator[Row]
    # For a progress bar.
    about_rows: int | None = None
    # The header's line, or its row in a sheet. None if the file has no header row.
    header_line: int | None = None
    # In a workbook, rows have the sheet's own numbers, and begin at this column, counted from 0.
    sheet: str | None = None
    first_column: int = 0


class Typed(str):
    """A cell that was a number, a date or a list: its text, and its value for writing it back."""

    __slots__ = ("value",)
    value: Any


def typed(text: object, value: Any) -> Typed:
    cell = Typed(text)
    cell.value = value
    return cell


def as_cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if value is None or (isinstance(value, float) and value != value):
        return typed("", None)
    if isinstance(value, bool | list | tuple | dict):
        return typed(json.dumps(value, ensure_ascii=False, default=str), value)
    return typed(value.isoformat() if isinstance(value, datetime.date) else value, value)


def needs_files_extra(where: str) -> DataError:
    return DataError(
        f"{where} needs the extra `files`. In fenlei's source folder, run: "
        'pip install -c constraints.txt ".[files]"; or use CSV.'
    )
