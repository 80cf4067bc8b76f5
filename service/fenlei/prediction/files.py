"""Adds a model's label and score to every row of a table."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from fenlei.classifier import Classifier
from fenlei.errors import listed
from fenlei.evaluation.metrics import labels_of
from fenlei.prediction.workers import map_in_order
from fenlei.progress import track
from fenlei.results import AttentionResult
from fenlei.tables.columns import Columns
from fenlei.tables.excel.copying import copy_with_columns, is_xlsx
from fenlei.tables.excel.writing import Cells
from fenlei.tables.files import STANDARD_INPUT
from fenlei.tables.labelled import join_text
from fenlei.tables.reading import open_table
from fenlei.tables.table import Row, Table, Typed, typed
from fenlei.tables.writing import open_output, write_table

logger = logging.getLogger(__name__)

_ROWS_AT_ONCE, _CHARACTERS_AT_ONCE = 4096, 200_000
_DECIDING_WORDS = 5
# A word that pushed less than this share of the strongest did not decide.
_FAINTEST = 0.15


def predict_file(
    model: Classifier,
    source: Path,
    out: Path | None,
    columns: Columns,
    explain: bool,
    min_score: float,
    cores: int,
) -> None:
    counts: Counter[bool] = Counter()
    added = [
        "label",
        "score",
        *["labels"] * (model.manifest.task == "multi-label"),
        *["words"] * explain,
    ]
    work = partial(_new_cells, explain=explain, min_score=min_score)
    with open_table(source, columns, may_be_plain=True) as table:
        is_plain = source == STANDARD_INPUT
        text_at = [0] if is_plain else columns.find_text(table.header, table.where)

        # In a file with no header, any other column may hold the true labels.
        has_truth = columns.has_label_column(table.header) or (
            columns.no_header and len(table.header) > len(text_at)
        )
        names = _unused_names(added, table.header, has_truth)

        def predicted() -> Iterator[tuple[Row, Cells]]:
            for rows, new in map_in_order(work, model, _in_parts(table, text_at), cores):
                counts.update(label is None for label in new[0])
                yield from zip(rows, zip(*new, strict=True), strict=True)

        rows = track(predicted(), "Classifying", table.about_rows)
        if out and out.suffix.lower() == ".xlsx" and table.sheet and is_xlsx(source):
            header: list[tuple[int, Cells]] = (
                [(table.header_line, names)] if table.header_line else []
            )
            by_line = chain(header, ((line, new) for (line, _), new in rows))
            start = table.first_column + len(table.header)
            with open_output(out) as file:
                copy_with_columns(source, file, table.sheet, start, by_line)
        else:
            write_table(out, table.header + names, ([*cells, *new] for (_, cells), new in rows))
    taken = listed([table.header[at] for at in text_at])
    logger.info("Classified %s rows of %s by %s", f"{counts.total():,}", table.where, taken)
    if counts[True]:
        logger.warning(
            "%d rows got no label: no word is known, or no score is high enough", counts[True]
        )


def deciding_words(result: AttentionResult) -> list[str]:
    """The strongest first."""
    pushes: dict[str, float] = defaultdict(float)
    for token in result.tokens:
        pushes[token.text] += token.contribution
    strongest = sorted(pushes.items(), key=lambda item: -item[1])[:_DECIDING_WORDS]
    return [word for word, push in strongest if push > max(0, _FAINTEST * strongest[0][1])]


def _in_parts(table: Table, text_at: list[int]) -> Iterator[tuple[list[Row], list[str]]]:
    rows: list[Row] = []
    texts: list[str] = []
    size = 0
    for row in table.rows:
        rows.append(row)
        texts.append(text := join_text(row[1], text_at))
        size += len(text)
        if size > _CHARACTERS_AT_ONCE or len(rows) == _ROWS_AT_ONCE:
            yield rows, texts
            rows, texts, size = [], [], 0
    if rows:
        yield rows, texts


def _new_cells(model: Classifier, texts: list[str], explain: bool, min_score: float) -> list[Cells]:
    """Column by column."""
    explained = model.attention(texts, 1, min_score) if explain else []
    results = explained or model.classify(texts, 1, min_score)
    columns: list[Cells] = [
        [each.label for each in results],
        [round(each.score, 6) for each in results],
    ]
    if model.manifest.task == "multi-label":
        separator = model.manifest.label_separator or ","
        columns.append([_as_list(list(labels_of(each)), separator) for each in results])
    if explain:
        columns.append(
            [_as_list(deciding_words(each) if each.label else [], ", ") for each in explained]
        )
    return columns


def _as_list(items: list[str], separator: str) -> Typed:
    return typed(separator.join(items), items)


def _unused_names(names: list[str], header: list[str], has_truth: bool) -> list[str]:
    """Beside true labels, a column named `label` would later be read in their place."""
    taken = {name.strip().lower() for name in header} | ({"label"} if has_truth else set())
    while taken.intersection(names):
        names = [f"predicted_{name}" for name in names]
    return names
