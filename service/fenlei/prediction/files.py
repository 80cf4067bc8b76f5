"""Adds a model's label and score to every row of a table."""

import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from fenlei.classifier import Classifier
from fenlei.errors import SettingError, listed, quoted
from fenlei.prediction.workers import map_in_order
from fenlei.progress import track
from fenlei.results import AttentionResult, MultiResult
from fenlei.tables.columns import Columns
from fenlei.tables.files import STANDARD_INPUT
from fenlei.tables.labelled import join_text
from fenlei.tables.reading import open_table
from fenlei.tables.table import Cells, Row, Table, typed
from fenlei.tables.writing import write_with_columns

logger = logging.getLogger(__name__)

_ROWS_AT_ONCE, _CHARACTERS_AT_ONCE = 4096, 200_000
_DECIDING_WORDS = 5
# A word is listed only if it contributes more than this share of what the strongest word does.
_MIN_SHARE = 0.15


def predict_file(
    model: Classifier,
    source: Path,
    out: Path | None,
    columns: Columns,
    explain: bool,
    min_score: float,
    cores: int,
    prefix: str | None = None,
) -> None:
    counts: Counter[bool] = Counter()
    is_multi = model.manifest.task == "multi-label"
    added = ["label", "score", *["labels"] * is_multi, *["words"] * explain]
    work = partial(_new_cells, explain=explain, min_score=min_score)
    with open_table(source, columns, may_be_plain=True) as table:
        is_plain = source == STANDARD_INPUT
        text_at = [0] if is_plain else columns.find_text(table.header, table.where)

        # In a file with no header, any other column may hold the true labels.
        has_truth = columns.has_label_column(table.header) or (
            columns.no_header and len(table.header) > len(text_at)
        )
        if prefix is None:
            names = _unused_names(added, table.header, has_truth)
        else:
            names = _prefixed_names(added, prefix, table)

        def predicted() -> Iterator[tuple[Row, Cells]]:
            for rows, new in map_in_order(work, model, _in_chunks(table, text_at), cores):
                counts.update(label is None for label in new[0])
                yield from zip(rows, zip(*new, strict=True), strict=True)

        rows = track(predicted(), "Classifying", table.about_rows)
        write_with_columns(out, source, table, names, rows)
    taken = listed([table.header[at] for at in text_at])
    logger.info("Classified %s rows of %s by %s", f"{counts.total():,}", table.where, taken)
    if counts[True]:
        logger.warning(
            "%d rows got no label: they have no known word, or too low a score", counts[True]
        )


def _deciding_words(result: AttentionResult) -> list[str]:
    """Return the words that contribute most to the label, strongest first."""
    sums: dict[str, float] = defaultdict(float)
    for token in result.tokens if result.label else ():
        if is_word(token.text):
            sums[token.text] += token.contribution
    strongest = sorted(sums.items(), key=lambda item: -item[1])[:_DECIDING_WORDS]
    return [word for word, total in strongest if total > max(0, _MIN_SHARE * strongest[0][1])]


def is_word(token: str) -> bool:
    """Letters, digits and emoji tell a reader something. Punctuation and signs such as + do not."""
    return any(each.isalnum() or unicodedata.category(each) == "So" for each in token)


def _in_chunks(table: Table, text_at: list[int]) -> Iterator[tuple[list[Row], list[str]]]:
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
    """Return the cells to add, as one list for each new column."""
    explained = model.attention(texts, 1, min_score) if explain else []
    results = explained or model.classify(texts, 1, min_score)
    columns: list[Cells] = [
        [each.label for each in results],
        [round(each.score, 6) for each in results],
    ]
    if model.manifest.task == "multi-label":
        separator = model.manifest.label_separator or ","
        labels = (each.labels for each in results if isinstance(each, MultiResult))
        columns.append([typed(separator.join(each), each) for each in labels])
    if explain:
        columns.append([typed(", ".join(each), each) for each in map(_deciding_words, explained)])
    return columns


def _unused_names(names: list[str], header: list[str], has_truth: bool) -> list[str]:
    """Prefix names that are taken. A new `label` column must not be mistaken for true labels."""
    taken = {name.strip().lower() for name in header} | ({"label"} if has_truth else set())
    while taken.intersection(names):
        names = [f"predicted_{name}" for name in names]
    return names


def _prefixed_names(names: list[str], prefix: str, table: Table) -> list[str]:
    """The user chose these names, and may read the columns by them, so they are never changed."""
    if not (prefix.strip() and prefix.isprintable()):
        raise SettingError(f"--prefix {quoted(prefix)} cannot name a column. Give it a word.")
    names = [f"{prefix.strip()}_{name}" for name in names]
    lowered = {name.lower() for name in names}
    if taken := [name for name in table.header if name.strip().lower() in lowered]:
        raise SettingError(
            f"{table.where} already has {listed(taken)}. Give --prefix another name, or remove "
            "the earlier columns."
        )
    return names
