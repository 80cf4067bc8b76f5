"""Formats with one record a line: JSON Lines, fastText's, and plain texts."""

import json
import re
from collections.abc import Iterator
from typing import Any

from fenlei.errors import DataError
from fenlei.tables.files import Lines
from fenlei.tables.table import Row, Table, as_cell

_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
is_fasttext = re.compile(r"\s*__label__[^\s,;|]+(?:\s|$)|[^\t]*[^\s,;|] +__label__\S+\s*$").match
is_json = re.compile(r'\s*(?:\[\s*$|(?:\[\s*)?\{\s*(?:"(?:[^"\\]|\\.)*"\s*:|$))').match


def read_plain(lines: Lines) -> Table:
    """An empty line keeps its place, so that the output lines up."""
    rows = ((number, [line.rstrip("\r\n")]) for number, line in enumerate(lines, 1))
    return Table(lines.where, ["text"], rows, lines.about)


def read_fasttext(lines: Lines) -> Table:
    def rows() -> Iterator[Row]:
        for number, line in enumerate(lines, 1):
            if line.strip():
                labels = list(dict.fromkeys(_LABEL.findall(line)))
                label = as_cell(labels) if len(labels) > 1 else "".join(labels)
                yield number, [_LABEL.sub("", line).strip(), label]

    return Table(lines.where, ["text", "label"], rows(), lines.about)


def read_json(lines: Lines, is_array: bool) -> Table:
    """Any object may have a key that the others lack, so the file is read twice."""

    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        values = (
            enumerate(_parse("".join(lines), 1, lines.where), 1)
            if is_array
            else (
                (n, _parse(line, n, lines.where)) for n, line in enumerate(lines, 1) if line.strip()
            )
        )
        for number, value in values:
            if not isinstance(value, dict):
                raise DataError(f"Record {number} of {lines.where} is no JSON object. {_EXAMPLE}")
            yield number, value

    header = list({key: None for _, record in records() for key in record})
    rows = ((number, [as_cell(record.get(key)) for key in header]) for number, record in records())
    return Table(lines.where, header, rows, lines.about)


_EXAMPLE = 'Write one object on each line, such as {"text": "...", "label": "..."}.'


def _parse(text: str, line: int, where: str) -> Any:
    try:
        return json.loads(text.rstrip(), strict=False)
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", "too deep or too long a value")
        raise DataError(f"Line {line} of {where} is not JSON ({cause}). {_EXAMPLE}") from error
