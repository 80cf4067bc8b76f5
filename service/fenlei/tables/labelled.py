"""Takes the texts and their labels from a table, and accounts for every row."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from fenlei.errors import DataError, listed, quoted
from fenlei.tables.columns import Columns
from fenlei.tables.reading import read_table
from fenlei.tokenizer.folding import fold

logger = logging.getLogger(__name__)


@dataclass
class Labelled:
    texts: list[str]
    labels: list[str]
    lines: list[int]
    text_columns: list[str]
    label_column: str


def join_text(cells: list[str], positions: list[int]) -> str:
    return "\n".join([cells[position] for position in positions])


def read_labelled(path: Path, columns: Columns) -> Labelled:
    table = read_table(path, columns)
    text_at = columns.find_text(table.header, table.where)
    label_at = columns.find_label(table.header, table.where)
    if label_at in text_at:
        raise DataError(
            f"Column {quoted(table.header[label_at])} cannot be both the text and the label. "
            "Name them with --text-column and --label-column."
        )
    data = Labelled([], [], [], [table.header[at] for at in text_at], table.header[label_at])
    skipped = defaultdict(list)
    for line, cells in table.rows:
        label = cells[label_at].strip()
        if not label:
            skipped["no label"].append(line)
        elif cells == table.header:
            skipped["the header again"].append(line)
        else:
            data.texts.append(join_text(cells, text_at))
            data.labels.append(label)
            data.lines.append(line)
    if not data.texts:
        raise DataError(f"{table.where} has no rows with a label. Add rows under its header.")
    logger.info(
        "Read %s rows from %s: text from %s, label from %s",
        *(
            f"{len(data.texts):,}",
            table.where,
            listed(data.text_columns),
            quoted(data.label_column),
        ),
    )
    for reason, lines in skipped.items():
        report_skipped(lines, reason)
    _report_lookalikes(data.labels)
    return data


def report_skipped(lines: list[int], reason: str) -> None:
    if lines:
        first = ", ".join(map(str, lines[:5])) + (", ..." if len(lines) > 5 else "")
        logger.warning("Skipped %d row(s) with %s, at line %s", len(lines), reason, first)


def _report_lookalikes(labels: list[str]) -> None:
    spellings = defaultdict(list)
    for label in sorted(set(labels)):
        spellings[fold(label)[0]].append(label)
    for group in spellings.values():
        if len(group) > 1:
            logger.warning(
                "Labels %s differ only in case, width or script, and count as different labels",
                listed(group),
            )
