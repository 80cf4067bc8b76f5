"""Opens a table in any supported format, which it recognises from the file's content."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from fenlei.errors import DataError
from fenlei.tables.columns import Columns
from fenlei.tables.encodings import is_utf8
from fenlei.tables.excel.reading import read_workbook
from fenlei.tables.files import STANDARD_INPUT, Lines, name_of, open_rewindable
from fenlei.tables.formats import lines as by_line
from fenlei.tables.formats.delimited import read_delimited, sample_delimited, starts_with_header
from fenlei.tables.formats.folders import read_folders
from fenlei.tables.formats.parquet import read_parquet
from fenlei.tables.table import Table

_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_START_CHARACTERS = 2**20


@contextmanager
def open_table(path: Path, columns: Columns, may_be_plain: bool = False) -> Iterator[Table]:
    """With `may_be_plain`, standard input and a .txt file with no header are one text a line."""
    if path != STANDARD_INPUT and path.is_dir():
        yield read_folders(path, columns.encoding)
        return
    with open_rewindable(path) as file:
        if may_be_plain and path == STANDARD_INPUT:
            yield by_line.read_plain(Lines(file, name_of(path), columns.encoding))
        else:
            yield _read(file, path, columns, may_be_plain)


def _read(file: IO[bytes], path: Path, columns: Columns, may_be_plain: bool) -> Table:
    where, suffixes = name_of(path), {each.lower() for each in path.suffixes[-2:]}
    may_be_plain &= ".txt" in suffixes and not columns.text
    mark = file.read(4)
    if mark in _WORKBOOK_MARKS:
        return read_workbook(file, where, columns)
    if mark == b"PAR1":
        return read_parquet(file, where)
    encoding = columns.encoding
    if not encoding and columns.remembered_encoding and not is_utf8(file):
        encoding = columns.remembered_encoding
    lines = Lines(file, where, encoding)
    # A JSON array may be on one line, which is then past the limit for a line.
    first = next(filter(str.strip, lines.in_parts(_START_CHARACTERS)), "")
    if by_line.is_json(first) or (first and suffixes & {".json", ".jsonl"}):
        return by_line.read_json(lines, first.strip())
    if by_line.is_fasttext(first):
        return by_line.read_fasttext(lines)
    if first.lstrip().lower().startswith(("<html", "<!doctype", "<?xml", "<table", "%pdf")):
        raise DataError(f'{where} is a web page, XML or PDF. Save it as xlsx or as "CSV UTF-8".')
    samples = sample_delimited(lines)
    if may_be_plain and (columns.no_header or not starts_with_header(samples, columns)):
        return by_line.read_plain(lines)
    return read_delimited(lines, samples, columns)
