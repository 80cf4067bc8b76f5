"""Refuses a workbook that is too large, before the reader unpacks it.

The reader holds a sheet whole, with the empty cells between its corners, and with a copy of a
shared string for each cell that uses it.
"""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from fenlei.tables.excel.ranges import column_number
from fenlei.tables.limits import MOST_CELL_BYTES, cell_too_long, check_bytes, check_cell_count

_find_filled_cells = re.compile(rb'c [^<>]{0,99}?\br="([A-Z]{1,3})(\d{1,9})"[^<>/]{0,99}>').findall
_find_shared_uses = re.compile(rb"""t=["']s["'][^<>]{0,99}>\s*<[\w:]{1,9}>(\d{1,9})<""").findall
_split_strings = re.compile(rb"<(?:\w{1,9}:)?si[ />]").split
_CHUNK_BYTES = 2**22


def check_xlsx_size(file: IO[bytes], where: str) -> None:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        check_bytes(sum(each.file_size for each in members), where)
        sizes = [0]  # The first size is that of the XML before the first shared string.
        for member in (each for each in members if "sharedstrings" in each.filename.lower()):
            for chunk in _read_chunks(archive, member, b"si>", where):
                rest, *begun = map(len, _split_strings(chunk))
                sizes[-1] += rest
                sizes += begun
        shared, total = sizes[1:], 0
        for member in (each for each in members if "sheet" in each.filename):
            width = height = 0
            for chunk in _read_chunks(archive, member, b"c>", where):
                if cells := _find_filled_cells(chunk):
                    letters, numbers = zip(*cells, strict=True)
                    width = max(width, 1 + max(map(column_number, set(letters))))
                    height = max(height, *map(int, numbers))
                uses = map(int, _find_shared_uses(chunk))
                total += sum(shared[at] for at in uses if at < len(shared))
                check_bytes(total, where)
            check_cell_count(width * height, where)


def _read_chunks(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, cell_end: bytes, where: str
) -> Iterator[bytes]:
    """Each chunk ends with a whole cell, so that no match is cut in two."""
    rest = b""
    with archive.open(member) as content:  # It fails if the declared size is false.
        while chunk := content.read(_CHUNK_BYTES):
            whole, end, rest = (rest + chunk).rpartition(cell_end)
            yield whole + end
            # Formatted cells that are empty have no end tag, but they are not one long text.
            if rest.count(b"<c ") > 1:
                yield rest
                rest = b""
            if len(rest) > MOST_CELL_BYTES:
                raise cell_too_long(where)
    yield rest


def check_xls_size(file: IO[bytes], where: str) -> None:
    """xlrd keeps one copy of a shared string, so it can count the text in little memory."""
    import xlrd

    size = 0
    file.seek(0)
    # It raises many kinds of error on a damaged file, which the reader then reports.
    with suppress(Exception):
        book = xlrd.open_workbook(
            file_contents=file.read(), logfile=io.StringIO(), ragged_rows=True
        )
        rows = (sheet.row_values(at) for sheet in book.sheets() for at in range(sheet.nrows))
        size = sum(len(cell) for row in rows for cell in row if isinstance(cell, str))
    check_bytes(size, where)
