"""Takes the texts and their labels from a table, and accounts for every row."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fenlei.errors import DataError, listed, quoted
from fenlei.tables.columns import Columns
from fenlei.tables.joined_labels import refuse_joined, split_labels
from fenlei.tables.reading import open_table
from fenlei.tables.table import Table, Typed, as_cell
from fenlei.tokenizer.folding import fold

logger = logging.getLogger(__name__)

LabelSet = tuple[str, ...]


@dataclass
class Labelled:
    texts: list[str]
    label_sets: list[LabelSet]
    lines: list[int]
    text_columns: list[str]
    label_column: str
    is_multi: bool = False
    separator: str | None = None

    @property
    def label_names(self) -> list[str]:
        return sorted({label for own in set(self.label_sets) for label in own})

    def take(self, rows: Sequence[int]) -> "Labelled":
        return replace(
            self,
            texts=[self.texts[row] for row in rows],
            label_sets=[self.label_sets[row] for row in rows],
            lines=[self.lines[row] for row in rows],
        )

    def columns_like(self, columns: Columns) -> Columns:
        """For a dev or test file that goes with these rows."""
        return replace(
            columns,
            remembered_text=self.text_columns,
            remembered_label=self.label_column,
            known_labels=self.label_names,
            is_multi=self.is_multi,
            is_sheet_optional=True,
        )


def join_text(cells: list[str], positions: list[int]) -> str:
    return "\n".join([cells[position] for position in positions])


def read_labelled(path: Path, columns: Columns) -> Labelled:
    with open_table(path, columns) as table:
        return take_labelled(table, columns)


def take_labelled(table: Table, columns: Columns) -> Labelled:
    header, where = table.header, table.where
    text_at, label_at = columns.find_text(header, where), columns.find_label(header, where)
    if label_at in text_at:
        raise DataError(
            f"Column {quoted(header[label_at])} cannot be both the text and the label. "
            "Name them with --text-column and --label-column."
        )
    is_multi = columns.is_multi or columns.separator is not None
    data = Labelled(
        [], [], [], [header[at] for at in text_at], header[label_at], is_multi, columns.separator
    )
    parsed: dict[str, LabelSet] = {}
    repeated_headers = []
    for line, cells in table.rows:
        if cells == header:
            repeated_headers.append(line)
            continue
        if (cell := cells[label_at]) not in parsed:
            parsed[cell] = _parse_labels(cell, columns.separator)
            data.is_multi |= _is_list(cell) and not (columns.is_single and len(parsed[cell]) < 2)
        data.texts.append(join_text(cells, text_at))
        data.label_sets.append(parsed[cell])
        data.lines.append(line)
    unlabelled = []
    if not data.is_multi and () in parsed.values():
        unlabelled = [
            line for line, own in zip(data.lines, data.label_sets, strict=True) if not own
        ]
        data = data.take([row for row, own in enumerate(data.label_sets) if own])
    if not any(data.label_sets):
        raise DataError(f"{where} has no rows with a label. Add rows under its header.")
    names = data.label_names
    if not columns.is_single and 2 * len(names) <= max(2000, len(data.texts)):
        refuse_joined(names, columns.known_labels, where)
    logger.info(
        f"Read {len(data.texts):,} rows from {where}: text from {listed(data.text_columns)}, "
        f"label{'s' * data.is_multi} from {quoted(data.label_column)}"
    )
    report_skipped(unlabelled, "no label")
    report_skipped(repeated_headers, "the header again")
    _report_lookalikes(names)
    return data


def _is_list(cell: str) -> bool:
    return isinstance(cell, Typed) and isinstance(cell.value, list | tuple)


def _parse_labels(cell: str, separator: str | None) -> LabelSet:
    if isinstance(cell, Typed) and _is_list(cell):
        parts = list(map(as_cell, cell.value))
    else:
        parts = split_labels(cell, separator) if separator else [cell]
    # Half an emoji could not be saved in a model.
    names = (part.strip().encode(errors="replace").decode() for part in parts)
    return tuple(dict.fromkeys(filter(None, names)))


def report_skipped(lines: list[int], reason: str) -> None:
    if lines:
        first = ", ".join(map(str, lines[:5])) + (", ..." if len(lines) > 5 else "")
        logger.warning("Skipped %d row(s) with %s, at line %s", len(lines), reason, first)


def _report_lookalikes(labels: list[str]) -> None:
    spellings = defaultdict(list)
    for label in labels:
        spellings[fold(label)[0]].append(label)
    for group in spellings.values():
        if len(group) > 1:
            logger.warning(
                "Labels %s differ only in case, width or script, and count as different labels",
                listed(group),
            )
