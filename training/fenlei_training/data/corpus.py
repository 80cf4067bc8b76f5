"""Reads the unlabelled texts of `--corpus`."""

from collections.abc import Sequence
from pathlib import Path

from fenlei.errors import DataError, quoted
from fenlei.tables.columns import Columns
from fenlei.tables.files import read_lines
from fenlei.tables.labelled import join_text
from fenlei.tables.reading import open_table


def read_corpus(paths: Sequence[Path], text_columns: list[str]) -> list[str]:
    return [text for path in paths for text in _read_file(path, text_columns)]


def _read_file(path: Path, text_columns: list[str]) -> list[str]:
    """A table's texts, or any other file's lines."""
    if {".csv", ".tsv", ".xlsx", ".xls", ".jsonl", ".parquet"}.intersection(
        suffix.lower() for suffix in path.suffixes
    ):
        columns = Columns(remembered_text=text_columns)
        with open_table(path, columns) as table:
            text_at = columns.find_text(table.header, table.where)
            texts = [join_text(cells, text_at) for _, cells in table.rows]
    else:
        texts = read_lines(path)
    if not any(map(str.strip, texts)):
        raise DataError(f"{quoted(path)} has no text. Write one on each line.")
    return texts
