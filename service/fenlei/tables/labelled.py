"""Takes the texts and their labels from a table, and accounts for every row."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from fenlei.errors import DataError, listed, quoted
from fenlei.tables.columns import LABEL_COLUMN_JOINER, Columns, score_beside
from fenlei.tables.label_cells import LabelSet as LabelSet
from fenlei.tables.label_cells import labels_from_flags, parse_label_cells, refuse_joined
from fenlei.tables.limits import MOST_LABELLED_ROWS
from fenlei.tables.reading import open_table
from fenlei.tables.table import Row, Table
from fenlei.tokenizer.normalizing import normalize

logger = logging.getLogger(__name__)

_ROWS_TO_CHECK = 100
_is_probability = re.compile(r"\s*(0([.,]\d+)?|1([.,]0+)?|[\d.]+[eE]-\d+)?\s*").fullmatch


@dataclass
class Labelled:
    texts: list[str]
    label_sets: list[LabelSet]
    lines: list[int]
    text_columns: list[str]
    label_column: str
    is_multi: bool = False
    separator: str | None = None
    # What was logged about the file when it was read, for the report to repeat.
    warnings: list[str] = field(default_factory=list)
    # If the labels are listed, the texts of the rows that have none.
    unlabelled: list[str] = field(default_factory=list)

    @property
    def label_names(self) -> list[str]:
        return sorted({label for own in set(self.label_sets) for label in own})

    def take(self, rows: Sequence[int]) -> Labelled:
        return replace(
            self,
            texts=[self.texts[row] for row in rows],
            label_sets=[self.label_sets[row] for row in rows],
            lines=[self.lines[row] for row in rows],
        )

    def columns_like(self, columns: Columns) -> Columns:
        """Return the options for reading a validation or test file that goes with these rows."""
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
    if (table.about_rows or 0) > MOST_LABELLED_ROWS:
        raise DataError(f"{where} has more than {MOST_LABELLED_ROWS:,} lines. Use a part of it.")
    text_at = columns.find_text(header, where)
    label_at = columns.find_labels(header, where, text_at)
    if both := [header[at] for at in label_at if at in text_at]:
        raise DataError(
            f"Column {listed(both)} cannot be both the text and the label. "
            "Name them with --text-column and --label-column."
        )
    first_rows = list(islice(table.rows, _ROWS_TO_CHECK))
    if not columns.named_labels:
        _refuse_predictions(header, label_at[0], first_rows, where)
    texts, lines, label_cells, repeated_headers = [], [], [], []
    # Each distinct cell is stored and parsed once. With several columns, a "cell" is a tuple.
    distinct: dict[Any, Any] = {}
    take_label = itemgetter(*label_at)
    for line, cells in chain(first_rows, table.rows):
        if cells == header:
            repeated_headers.append(line)
            continue
        cell = take_label(cells)
        label_cells.append(distinct.setdefault(cell, cell))
        texts.append(join_text(cells, text_at))
        lines.append(line)
    label_columns = [header[at] for at in label_at]
    if len(label_at) > 1:
        first_lines = dict(zip(reversed(label_cells), reversed(lines), strict=True))
        parsed = {
            flags: labels_from_flags(flags, label_columns, first_lines[flags], where)
            for flags in distinct
        }
        has_lists = True
    else:
        parsed, has_lists = parse_label_cells(distinct, columns, where)
    data = Labelled(
        texts,
        [parsed[cell] for cell in label_cells],
        lines,
        [header[at] for at in text_at],
        LABEL_COLUMN_JOINER.join(label_columns),
        has_lists or columns.is_multi or columns.separator is not None,
        columns.separator,
    )
    unlabelled = []
    if not data.is_multi and () in parsed.values():
        unlabelled = [line for line, own in zip(lines, data.label_sets, strict=True) if not own]
        data = data.take([row for row, own in enumerate(data.label_sets) if own])
    if not any(data.label_sets):
        raise DataError(f"{where} has no rows with a label. Add rows under its header.")
    names = data.label_names
    may_be_joined = len(label_at) == 1 and not columns.is_single
    if may_be_joined and 2 * len(names) <= max(2000, len(data.texts)):
        refuse_joined(names, columns.known_labels, where)
    logger.info(
        f"Read {len(data.texts):,} rows from {where}: text from {listed(data.text_columns)}, "
        f"label{'s' * data.is_multi} from {listed(label_columns)}"
    )
    data.warnings = [
        *table.warnings,
        *report_skipped(unlabelled, "no label"),
        *report_skipped(repeated_headers, "the header again"),
        *_report_lookalikes(sorted({*names, *columns.known_labels})),
    ]
    return data


def _refuse_predictions(header: list[str], label_at: int, rows: list[Row], where: str) -> None:
    """Refuse labels that look like predictions, on which a model would score 100%."""
    score_at = score_beside(header, label_at)
    scores = [cells[score_at] for _, cells in rows] if score_at else []
    if any(scores) and all(map(_is_probability, scores)):
        raise DataError(
            f"Column {quoted(header[label_at])} of {where} is followed by a score, as in the "
            "output of `fenlei predict`, so it may hold predictions. Name the column of true "
            f"labels with --label-column; the columns are {listed(header)}."
        )


def _warn(warnings: list[str]) -> list[str]:
    for warning in warnings:
        logger.warning("%s", warning)
    return warnings


def report_skipped(lines: list[int], reason: str) -> list[str]:
    first = ", ".join(map(str, lines[:5])) + (", ..." if len(lines) > 5 else "")
    return _warn([f"Skipped {len(lines)} row(s) with {reason}, at line {first}"] if lines else [])


def _report_lookalikes(labels: list[str]) -> list[str]:
    spellings = defaultdict(list)
    for label in labels:
        spellings[re.sub(r"^(-?\d+)\.0+$", r"\1", normalize(label)[0])].append(label)
    how = "differ only in case, width, script or a trailing .0, and count as different labels"
    return _warn([f"Labels {listed(each)} {how}" for each in spellings.values() if len(each) > 1])
