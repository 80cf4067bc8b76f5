"""Reads the list of label names, each perhaps with a description."""

import re
from collections.abc import Iterable
from pathlib import Path

from fenlei.errors import DataError, quoted
from fenlei.tables.files import name_of, read_lines
from fenlei.tables.several_files import comparable

# A bare colon between Latin letters, as in `billing:refund`, is part of a name.
_split = re.compile(r"[：\t]|:(?![!-~])|(?<![ -~]):").split


def read_label_list(path: Path) -> dict[str, str]:
    lines = (_split(line.strip(), 1) for line in read_lines(path) if line.strip())
    return check_label_list(((name, "".join(rest)) for name, *rest in lines), name_of(path))


def check_label_list(entries: Iterable[tuple[str, str]], where: str) -> dict[str, str]:
    """Return the description of each name, which may be empty."""
    descriptions: dict[str, str] = {}
    seen: set[str] = set()
    for name, description in entries:
        if not (key := comparable(name)):
            raise DataError(f"The description {quoted(description)} in {where} has no name.")
        if key in seen:
            raise DataError(f"{where} has the label {quoted(name)} twice. Keep one of them.")
        seen.add(key)
        descriptions[name.strip()] = description.strip()
    if len(descriptions) < 2:
        raise DataError(
            f"A classifier needs at least two labels, and {where} has {len(descriptions)}. "
            'Write one name a line, such as "refund" or "refund: wants the money back".'
        )
    return descriptions
