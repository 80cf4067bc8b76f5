"""Reads JSON Lines, JSON arrays, fastText's format and plain text with one text per line."""

import json
import re
from collections.abc import Iterator
from itertools import count, islice
from typing import Any

from fenlei.errors import DataError
from fenlei.tables.files import Lines
from fenlei.tables.limits import MOST_CELL_CHARACTERS, cell_too_long
from fenlei.tables.table import Row, Table, as_cell

_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
is_fasttext = re.compile(r"\s*__label__[^\s,;|]+(?:\s|$)|[^\t]*[^\s,;|] +__label__\S+\s*$").match
is_json = re.compile(r'\s*(?:\[\s*$|(?:\[\s*)?\{\s*(?:"(?:[^"\\]|\\.)*"\s*:|$))').match
_array_start, _comma = re.compile(r"\s*\[\s*").match, re.compile(r"\s*,\s*").match
_is_empty_array = re.compile(r"\s*\[\s*\]\s*").fullmatch
_is_array_end = re.compile(r"\s*\]\s*").fullmatch
_DECODER = json.JSONDecoder(strict=False)
_EXAMPLE = 'Write one object on each line, such as {"text": "...", "label": "..."}.'


def read_plain(lines: Lines) -> Table:
    """An empty line keeps its place, so that the output lines up."""
    rows = ((number, [line.rstrip("\r\n")]) for number, line in enumerate(lines, 1))
    return Table(lines.where, ["text"], rows, lines.count)


def read_fasttext(lines: Lines) -> Table:
    def rows() -> Iterator[Row]:
        for number, line in enumerate(lines, 1):
            if line.strip():
                labels = list(dict.fromkeys(_LABEL.findall(line)))
                label = as_cell(labels) if len(labels) > 1 else "".join(labels)
                yield number, [_LABEL.sub("", line).strip(), label]

    return Table(lines.where, ["text", "label"], rows(), lines.count)


def read_json(lines: Lines, start: str) -> Table:
    """Any object may have a key that the others lack, so the file is read twice."""
    where = lines.where

    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, value in (_array_items if start.startswith("[") else _line_values)(lines):
            if not isinstance(value, dict):
                raise DataError(f"Record {number} of {where} is not a JSON object. {_EXAMPLE}")
            yield number, value

    if start == "{" or _is_wrapper([record for _, record in islice(records(), 2)]):
        raise DataError(
            f"{where} is JSON with an object around its rows, or spread over several lines. "
            f"Only JSON Lines and one array of objects are read. {_EXAMPLE}"
        )
    header = list({key: None for _, record in records() for key in record})
    rows = ((number, [as_cell(record.get(key)) for key in header]) for number, record in records())
    return Table(where, header, rows, lines.count)


def _is_wrapper(records: list[dict[str, Any]]) -> bool:
    """Recognise a single object that holds all rows, or whole columns as pandas writes them."""
    if len(records) != 1:
        return False
    values = records[0].values()
    return all(isinstance(each, list | dict) for each in values) or any(
        isinstance(each, list) and each and isinstance(each[0], list | dict) for each in values
    )


def _line_values(lines: Lines) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield number, _DECODER.decode(line.rstrip())
            except (ValueError, RecursionError) as error:
                raise _not_json(f"Line {number} of {lines.where}", error) from error


def _array_items(lines: Lines) -> Iterator[tuple[int, Any]]:
    """Parse one item at a time, from a buffer that is longer than the longest item allowed."""
    parts, buffer, at, is_all_read = lines.in_parts(MOST_CELL_CHARACTERS), "", 0, False
    for number in count(1):
        if not is_all_read and len(buffer) - at < MOST_CELL_CHARACTERS:
            held, size = [buffer[at:]], 0
            while size < 2 * MOST_CELL_CHARACTERS and (part := next(parts, "")):
                held.append(part)
                size += len(part)
            buffer, at, is_all_read = "".join(held), 0, size < 2 * MOST_CELL_CHARACTERS
        if (_is_empty_array if number == 1 else _is_array_end)(buffer, at):
            return
        where = f"Record {number} of {lines.where}"
        if not (before := (_array_start if number == 1 else _comma)(buffer, at)):
            raise DataError(f"{where} is not JSON (a comma or bracket is missing). {_EXAMPLE}")
        try:
            value, at = _DECODER.raw_decode(buffer, before.end())
        except (ValueError, RecursionError) as error:
            is_cut = not is_all_read and "Unterminated" in str(error)
            raise cell_too_long(where) if is_cut else _not_json(where, error) from error
        if at - before.end() > MOST_CELL_CHARACTERS:
            raise cell_too_long(where)
        yield number, value


def _not_json(where: str, error: Exception) -> DataError:
    cause = getattr(error, "msg", "a value is too long or too deeply nested")
    return DataError(f"{where} is not JSON ({cause}). {_EXAMPLE}")
