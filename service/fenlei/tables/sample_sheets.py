"""Writes the sheet of rows to label that `fenlei sample` makes, and recognises it afterwards."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise
from pathlib import Path

from fenlei.errors import DataError
from fenlei.tables.columns import Columns
from fenlei.tables.excel.writing import Choices
from fenlei.tables.table import Table
from fenlei.tables.writing import without_formula_guard, write_table

_ADDED = ("label", "suggested")


def write_sample_sheet(
    out: Path | None,
    header: list[str],
    rows: Sequence[list[str]],
    suggestions: Sequence[str],
    labels: Sequence[str],
) -> None:
    """A column that has an added column's name is dropped if it is empty, and else renamed."""
    kept = {}
    for at, name in enumerate(header):
        if name.strip().lower() not in _ADDED:
            kept[at] = name
        elif any(cells[at].strip() for cells in rows):
            kept[at] = f"{name} (old)"
    filled = (
        [*(cells[at] for at in kept), None, suggested]
        for cells, suggested in zip(rows, suggestions, strict=True)
    )
    write_table(out, [*kept.values(), *_ADDED], filled, Choices(len(kept), labels))


def as_sample_sheet(table: Table, columns: Columns) -> tuple[Table, Columns] | None:
    """If it is such a sheet, return how to read it. The options were given for the other files."""
    header, rows = table.header, table.rows
    if columns.no_header:
        first = list(islice(rows, 1))
        table.rows = chain(first, rows)
        header = first[0][1] if first else header
    names = [name.strip().lower() for name in header]
    # `audit` writes the same two columns, and then `doubt`.
    if _ADDED not in pairwise(names) or ("suggested", "doubt") in pairwise(names):
        return None
    if any(name.strip().lower() == "suggested" for name in columns.named_labels):
        raise DataError(
            f"Column 'suggested' of {table.where} holds a model's guesses, and not true labels. "
            "Fill in the column 'label', and leave out --label-column."
        )
    plain = ((line, list(map(without_formula_guard, cells))) for line, cells in rows)
    label_column = header[names.index("label")]
    return replace(table, header=header, rows=plain), replace(columns, label=label_column)
