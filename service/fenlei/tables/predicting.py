"""Adds a model's label and score to every row of a table."""

import logging
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from fenlei.classifier import Classifier
from fenlei.errors import DataError, listed, quoted
from fenlei.tables.columns import Columns
from fenlei.tables.files import decode_lines
from fenlei.tables.labelled import join_text
from fenlei.tables.reading import Table, read_table
from fenlei.tables.writing import Cells, write_table

logger = logging.getLogger(__name__)

_ROWS_AT_ONCE = 4096


def predict_file(model: Classifier, source: Path, out: Path | None, columns: Columns) -> None:
    if str(source) == "-":
        table, text_at = _read_standard_input(), [0]
    else:
        table = read_table(source, columns)
        text_at = columns.find_text(table.header, table.where)
        if out is not None and out.exists() and out.samefile(source):
            raise DataError(f"--out {quoted(out)} is the input file. Choose another name.")
    counts: Counter[bool] = Counter()

    def predicted_rows() -> Iterator[Cells]:
        while rows := [cells for _, cells in islice(table.rows, _ROWS_AT_ONCE)]:
            results = model.classify([join_text(cells, text_at) for cells in rows], top_k=1)
            counts.update(result.label is None for result in results)
            for cells, result in zip(rows, results, strict=True):
                yield [*cells, result.label, round(result.score, 6)]

    write_table(out, table.header + _new_columns(table.header), predicted_rows())
    taken = listed([table.header[at] for at in text_at])
    logger.info("Classified %s rows by %s", f"{counts.total():,}", taken)
    if counts[True]:
        logger.warning("%d rows got no label: the model knows no word in them", counts[True])


def _read_standard_input() -> Table:
    """One text a line. An empty line keeps its place, so that the output lines up."""
    lines = decode_lines(sys.stdin.buffer.read(), "standard input")
    rows = ((number, [line.rstrip("\r\n")]) for number, line in enumerate(lines, 1))
    return Table("standard input", ["text"], rows)


def _new_columns(header: list[str]) -> list[str]:
    taken = {name.strip().lower() for name in header}
    names = ["label", "score"]
    while taken.intersection(names):
        names = [f"predicted_{name}" for name in names]
    return names
