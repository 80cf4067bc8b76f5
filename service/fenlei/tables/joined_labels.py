"""Cells that hold several labels."""

import re
from collections import Counter
from collections.abc import Collection

from fenlei.errors import DataError, quoted

_FULL_WIDTH = {",": "，", ";": "；", "|": "｜", "/": "／"}
_OTHER_WIDTH = _FULL_WIDTH | {wide: narrow for narrow, wide in _FULL_WIDTH.items()}
_LIST_MARKS = ",，;；|｜、#\n"
# These are common inside one label too, such as "news/sport".
_WEAK_MARKS = "/+& "
_is_plain_name = re.compile(r"(?=.*[^\W\d])\w(?:[\w -]*\w)?").fullmatch


def split_labels(cell: str, separator: str) -> list[str]:
    """A Chinese keyboard types the same mark at full width."""
    return cell.replace(_OTHER_WIDTH.get(separator, separator), separator).split(separator)


def refuse_joined(labels: Collection[str], known: Collection[str], where: str) -> None:
    """Stop at a label that looks like several, unless a model has it as one."""
    alone = {*labels, *known}
    for mark in _LIST_MARKS + _WEAK_MARKS:
        split = {
            label: label.split(mark) for label in labels if mark in label and label not in known
        }
        uses = Counter(
            part for parts in split.values() for part in {each.strip() for each in parts}
        )
        for label, parts in split.items():
            names = [name for name in map(str.strip, parts) if name]
            if mark in _WEAK_MARKS:
                is_joined = alone.issuperset(names)
            else:
                recurs = any(name in alone or uses[name] > 1 for name in names)
                is_numbers = all(map(str.isdigit, names)) and not alone.issuperset(names)
                is_joined = not is_numbers and (recurs or all(map(_is_plain_name, parts)))
            if is_joined and len(names) > 1:
                raise DataError(
                    f"The label {quoted(label)} in {where} looks like several. If a text can have "
                    f"several, add --label-separator {quoted(mark)}; if it is one label, add "
                    "--single-label."
                )
