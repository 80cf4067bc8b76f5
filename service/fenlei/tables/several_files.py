"""Reads several tables as one, keeping the rows that have no label apart from the others."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import chain, islice
from pathlib import Path

from fenlei.errors import DataError, listed, quoted
from fenlei.tables.columns import Columns
from fenlei.tables.labelled import Labelled, join_text, take_labelled
from fenlei.tables.reading import open_table
from fenlei.tables.sample_sheets import as_sample_sheet
from fenlei.tables.table import Row, Table
from fenlei.tokenizer.normalizing import normalize

logger = logging.getLogger(__name__)


def comparable(text: str) -> str:
    """Texts or names that differ only in case, width, script or spacing are the same."""
    return " ".join(normalize(text)[0].split())


def read_several(paths: Sequence[Path], columns: Columns, names: Sequence[str] = ()) -> Labelled:
    """If the labels' `names` are given, the rows with no label are kept as `unlabelled`."""
    with open_table(paths[0], columns, may_be_plain=bool(names)) as table:
        labelled = take_partly_labelled(table, columns, names)
    for path in paths[1:]:
        like_first = labelled.columns_like(columns)
        with open_table(path, like_first, may_be_plain=bool(names)) as table:
            rows = take_partly_labelled(table, like_first, names)
        labelled = _replace_rows(labelled, rows, table.where)
    if not (names or labelled.texts):
        raise DataError("No row has a label. Fill in the label column, or add --labels.")
    return labelled


def take_partly_labelled(table: Table, columns: Columns, names: Sequence[str]) -> Labelled:
    if sheet := as_sample_sheet(table, columns):
        table, columns = sheet
    elif not names:
        return take_labelled(table, columns)
    text_at, label_at = columns.find_text_and_any_labels(table.header, table.where)
    unlabelled: list[str] = []
    spellings = {comparable(name): name for name in names}

    def rows_with_labels() -> Iterator[Row]:
        for line, cells in table.rows:
            if any(cells[at].strip() for at in label_at):
                if name := spellings.get(comparable(cells[at := label_at[0]])):
                    cells = [*cells[:at], name, *cells[at + 1 :]]
                yield line, cells
            elif cells != table.header and (text := join_text(cells, text_at)).strip():
                unlabelled.append(text)

    text_columns, rest = [table.header[at] for at in text_at], rows_with_labels()
    if first := list(islice(rest, 1)):
        # A list of names settles that a cell holds one of them, whatever marks it has.
        is_single = columns.is_single or bool(names and not columns.separator)
        own = replace(columns, known_labels=names or columns.known_labels, is_single=is_single)
        labelled = take_labelled(replace(table, rows=chain(first, rest)), own)
    else:
        label_column = table.header[label_at[0]] if label_at else "label"
        labelled = Labelled([], [], [], text_columns, label_column)
    if unlabelled and (names or not first):
        cause = f"an empty {quoted(labelled.label_column)}" if label_at else "no label column"
        logger.info(
            f"Read {len(unlabelled):,} rows with {cause} from {table.where}: "
            f"text from {listed(text_columns)}"
        )
    if not names:
        return labelled
    return replace(_match_names(labelled, spellings, table.where), unlabelled=unlabelled)


def _match_names(rows: Labelled, spellings: dict[str, str], where: str) -> Labelled:
    if rows.is_multi:
        raise DataError(
            f"--labels gives each text one label, and the rows of {where} can have several. "
            "Leave out --labels."
        )
    names, matched = list(spellings.values()), {}
    for own in dict.fromkeys(rows.label_sets):
        if (key := comparable(own[0])) not in spellings:
            nearest = [spellings[each] for each in get_close_matches(key, spellings, 1, 0.3)]
            hint = f"Did you mean {listed(nearest)}?" if nearest else f"It has {listed(names)}."
            raise DataError(
                f"The label {quoted(own[0])}, at line {rows.lines[rows.label_sets.index(own)]} of "
                f"{where}, is not in the list of labels. {hint} Correct it, add it to the list, "
                "or name another column with --label-column."
            )
        matched[own] = (spellings[key],)
    return replace(rows, label_sets=[matched[own] for own in rows.label_sets])


def _replace_rows(earlier: Labelled, later: Labelled, where: str) -> Labelled:
    """Add the later rows. They take the place of any earlier rows with the same text."""
    newest = dict(zip(map(comparable, later.texts), later.label_sets, strict=True))
    kept, changed = [], 0
    for at, key in enumerate(map(comparable, earlier.texts)):
        if key in newest:
            changed += set(newest[key]) != set(earlier.label_sets[at])
        else:
            kept.append(at)
    if earlier.texts:
        logger.info(f"Changed the label of {changed:,} earlier row(s) to that in {where}")
    rest = earlier.take(kept)
    return replace(
        earlier,
        texts=rest.texts + later.texts,
        label_sets=rest.label_sets + later.label_sets,
        lines=rest.lines + later.lines,
        label_column=(earlier if earlier.texts else later).label_column,
        is_multi=earlier.is_multi or later.is_multi,
        unlabelled=earlier.unlabelled + later.unlabelled,
    )
