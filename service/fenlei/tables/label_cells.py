"""Turns the cells of a label column, or of a 0/1 column for each label, into labels."""

import ast
import json
import re
import shlex
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress

from fenlei.errors import DataError, quoted
from fenlei.tables.columns import Columns
from fenlei.tables.table import Typed, as_cell

LabelSet = tuple[str, ...]

# A Chinese keyboard types these separators at full width.
_FULL_WIDTH = {",": "，", ";": "；", "|": "｜", "/": "／"}
_OTHER_WIDTH = _FULL_WIDTH | {wide: narrow for narrow, wide in _FULL_WIDTH.items()}
_LIST_MARKS = ",，;；|｜、#\n"
# These are common inside one label too, such as "news/sport".
_AMBIGUOUS_MARKS = "/+& "
_is_plain_name = re.compile(r"(?=.*[^\W\d])\w(?:[\w -]*\w)?").fullmatch
_FLAGS = {"0": False, "0.0": False, "0.": False, "false": False}
_FLAGS |= {"1": True, "1.0": True, "1.": True, "true": True}
_is_bracketed = re.compile(r"\s*\[(.*)\]\s*", re.DOTALL).fullmatch
# Brackets alone, as in "[urgent]", may be part of a name.
_find_list_sign = re.compile(r"""\[\s*['"]|,|\[[01]\.? [01]""").search
_find_items = re.compile(
    r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\d.]+(?=\s+[\d.]|\s*$)|[^\s,][^,]*"""
).findall


def parse_label_cells(
    cells: Collection[str], columns: Columns, where: str
) -> tuple[dict[str, LabelSet], bool]:
    """Return the labels of each distinct cell, and whether the cells are lists."""
    may_be_lists = () if columns.is_single else set(cells).difference(columns.known_labels)
    has_written_lists = any(_is_bracketed(cell) and _find_list_sign(cell) for cell in may_be_lists)
    parts: dict[str, list[str]] = {}
    has_lists, mark = False, columns.separator or ""
    other_width = _OTHER_WIDTH.get(mark, mark)
    for cell in cells:
        if isinstance(cell, Typed) and isinstance(cell.value, list | tuple):
            parts[cell] = list(map(as_cell, cell.value))
            has_lists |= not columns.is_single or len(_clean(parts[cell])) > 1
        elif has_written_lists and (inside := _is_bracketed(cell)):
            parts[cell], has_lists = list(map(_unquote, _find_items(inside[1]))), True
        else:
            parts[cell] = cell.replace(other_width, mark).split(mark) if mark else [cell]
    _refuse_multi_hot([own for cell, own in parts.items() if cell.strip()], where)
    return {cell: _clean(own) for cell, own in parts.items()}, has_lists


def _unquote(item: str) -> str:
    """Read one item of a list that JSON or Python printed."""
    if item[0] in "'\"":
        with suppress(ValueError, SyntaxError):
            return str(json.loads(item) if item[0] == '"' else ast.literal_eval(item))
    return item


def _clean(parts: list[str]) -> LabelSet:
    # A lone surrogate, such as half an emoji, could not be saved in a model.
    names = (part.strip().encode(errors="replace").decode() for part in parts)
    return tuple(dict.fromkeys(filter(None, names)))


def _refuse_multi_hot(lists: list[list[str]], where: str) -> None:
    is_flags = all(part.strip().lower() in _FLAGS for own in lists for part in own)
    if is_flags and len(set(map(len, lists))) == 1 and len(lists[0]) > 1:
        raise DataError(
            f"The labels in {where} are lists of 0 and 1, which have no names. Give each text a "
            'list of label names, such as ["food", "price"]; or give each label a 0/1 '
            "column and repeat --label-column."
        )


def refuse_joined(labels: Collection[str], known: Collection[str], where: str) -> None:
    """Refuse a label that looks like several joined ones, unless the model knows it as one."""
    alone = {*labels, *known}
    for mark in _LIST_MARKS + _AMBIGUOUS_MARKS:
        split = {
            label: label.split(mark) for label in labels if mark in label and label not in known
        }
        uses = Counter(
            part for parts in split.values() for part in {each.strip() for each in parts}
        )
        for label, parts in split.items():
            names = [name for name in map(str.strip, parts) if name]
            if mark in _AMBIGUOUS_MARKS:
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


def labels_from_flags(flags: Sequence[str], names: list[str], line: int, where: str) -> LabelSet:
    """Return the names of the columns that hold 1. An empty cell counts as 0."""
    values = [_FLAGS.get(flag.strip().lower() or "0") for flag in flags]
    if None in values:
        at = values.index(None)
        commands = "; ".join(
            f"fenlei train DATA --label-column {shlex.quote(name)} --out models/{number}"
            for number, name in enumerate(names, 1)
        )
        raise DataError(
            f"Several label columns must each hold 0 or 1, but {quoted(names[at])} holds "
            f"{quoted(flags[at])} at line {line} of {where}. Train one model for each column: "
            + commands
        )
    return _clean([name for name, is_set in zip(names, values, strict=True) if is_set])
