"""Defines the table that every format is read into, and its cells."""

import datetime
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

Row = tuple[int, list[str]]  # A line number and the cells that were read there.
Cells = Sequence[str | float | None]  # The cells of a row that is to be written.


@dataclass
class Table:
    """`where` names the table in messages. `rows` yields each row that is not empty, padded."""

    where: str
    header: list[str]
    rows: Iterator[Row]
    about_rows: int | None = None  # This estimate is for progress bars and size limits.
    header_line: int | None = None  # This is None if the file has no header row.
    # In a workbook, rows have the sheet's own numbers, and begin at this column, counted from 0.
    sheet: str | None = None
    first_column: int = 0
    warnings: list[str] = field(default_factory=list)  # These were logged; the report repeats them.


class Typed(str):
    """The text of a number, date or list, which keeps its value so that it can be written back."""

    __slots__ = ("value",)
    value: Any


class ErrorCell(Typed):
    """A spreadsheet error such as #N/A. It reads as empty, so it is never a text or a label."""

    __slots__ = ()


def typed(text: object, value: Any, kind: type[Typed] = Typed) -> Typed:
    cell = kind(text)
    cell.value = value
    return cell


def value_of(cell: object) -> Any:
    return cell.value if isinstance(cell, Typed) else cell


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
