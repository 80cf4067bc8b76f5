"""Copies an xlsx workbook, and adds columns to one sheet.

Spreadsheet libraries rewrite the whole workbook, and lose charts, links or the values of formulas.
Here the new cells are spliced into the sheet's XML, and everything else is copied as it is.
"""

import logging
import posixpath
import re
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO
from xml.etree import ElementTree

from fenlei.errors import DataError, listed
from fenlei.tables.excel.ranges import AddedColumns, column_number
from fenlei.tables.excel.writing import WORKBOOK_TYPE, cells_xml
from fenlei.tables.table import Cells

logger = logging.getLogger(__name__)

_CHUNK_BYTES = 2**20
_TYPES, _WORKBOOK = "[Content_Types].xml", "xl/workbook.xml"

# Some programs write each tag with a namespace prefix, as in <x:row>.
_ROW = re.compile(rb"<(\w+:|)row\b([^>]*?)(?:/>|>(.*?)</\1row\s*>)", re.DOTALL)
_CELL = re.compile(rb"<(\w+:|)c\b([^>]*?)(?:/>|>(.*?)</\1c\s*>)", re.DOTALL)
_LAST_CELL = re.compile(rb".*<(?:\w+:)?c\b([^>]*)>", re.DOTALL)
_WHOLE_ROWS = re.compile(rb".*</(?:\w+:)?row\s*>", re.DOTALL)
_REFERENCE = re.compile(rb"""\sr=["']([A-Z]*)(\d+)""")
_STYLE = re.compile(rb"""\ss=["'](\d+)""")
_SPANS = re.compile(rb"""\sspans=["'][^"']*["']""")


def is_xlsx(path: Path) -> bool:
    """Exclude xls, ods and workbooks with macros, whose copy would not be a valid xlsx file."""
    if not (path.is_file() and zipfile.is_zipfile(path)):
        return False
    with zipfile.ZipFile(path) as archive:
        has_parts = {_TYPES, _WORKBOOK} <= set(archive.namelist())
        return has_parts and WORKBOOK_TYPE.encode() in archive.read(_TYPES)


def copy_with_columns(
    source: Path, file: BinaryIO, sheet: str, start: int, added: Iterator[tuple[int, Cells]]
) -> None:
    """`added` gives row numbers in order, with the cells to add to each.

    They go in column `start`, which counts from 0, or further right if a cell is in the way.
    """
    with (
        zipfile.ZipFile(source) as archive,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as copy,
    ):
        part = _find_sheet(archive, sheet)
        line, cells = next(added, (0, ()))
        columns = AddedColumns(line, start, cells)
        _move_to_free_columns(archive, part, columns)
        if any(name.startswith("_xmlsignatures/") for name in archive.namelist()):
            logger.warning("The workbook's digital signature is not valid for the copy")
        tables = _related(archive, part, "table").values()
        for name in dict.fromkeys(archive.namelist()):
            with archive.open(name) as content, copy.open(name, "w") as target:
                if name == part:
                    target.writelines(_with_columns(archive, part, columns, added))
                elif name in tables:
                    target.write(columns.widen_table(content.read()))
                else:
                    shutil.copyfileobj(content, target)


def _related(archive: zipfile.ZipFile, part: str, kind: str) -> dict[str, str]:
    """Return the files of this kind that `part` refers to, by their relationship ids."""
    folder, name = posixpath.split(part)
    if (relations := f"{folder}/_rels/{name}.rels") not in archive.namelist():
        return {}
    root = ElementTree.fromstring(archive.read(relations))
    links = (each.attrib for each in root if each.get("Type", "").endswith(f"/{kind}"))
    return {
        link["Id"]: posixpath.normpath(posixpath.join("/", folder, link["Target"]))[1:]
        for link in links
    }


def _find_sheet(archive: zipfile.ZipFile, name: str) -> str:
    """Return the name of the sheet's file in the archive."""
    sheets = ElementTree.fromstring(archive.read(_WORKBOOK)).findall("{*}sheets/{*}sheet")
    if hidden := [each.get("name") for each in sheets if each.get("state", "visible") != "visible"]:
        logger.warning("The output also has the workbook's hidden sheets: %s", listed(hidden))
    parts = _related(archive, _WORKBOOK, "worksheet")
    for sheet in sheets:
        for key, value in sheet.items():
            if sheet.get("name") == name and key.endswith("}id") and value in parts:
                return parts[value]
    raise _unusual()


def _unusual() -> DataError:
    return DataError(
        "Cannot add columns to the sheet, which is stored in an unusual way. "
        "Save the workbook again as xlsx, or give --out a .csv file."
    )


def _move_to_free_columns(archive: zipfile.ZipFile, part: str, columns: AddedColumns) -> None:
    """The reader does not see a formula whose value is empty, and it must not be overwritten."""
    for before, line, row in _split_rows(archive, part):
        if not row:
            columns.avoid_merges(before)
        elif line >= columns.line and _reaches(row[3], columns.start):
            filled = (column + 1 for column, cell in _cells(row[3]) if cell[3])
            columns.start = max([columns.start, *filled])


def _with_columns(
    archive: zipfile.ZipFile, part: str, columns: AddedColumns, added: Iterator[tuple[int, Cells]]
) -> Iterator[bytes]:
    pending = (columns.line, columns.cells) if columns.cells else None
    for before, line, row in _split_rows(archive, part):
        yield before and columns.widen_ranges(columns.unhide(before))
        if row and pending and pending[0] == line:
            yield _extend_row(row, line, columns.start, pending[1], line == columns.line)
            pending = next(added, None)
        elif row:
            yield row[0]
    if pending:
        raise _unusual()


def _split_rows(
    archive: zipfile.ZipFile, part: str
) -> Iterator[tuple[bytes, int, re.Match[bytes] | None]]:
    """Yield (preceding XML, row number, row). The last item is the remaining XML, with no row."""
    unread, line = bytearray(), 0
    with archive.open(part) as content:
        while True:
            chunk = content.read(_CHUNK_BYTES)
            whole = _WHOLE_ROWS.match(chunk)
            unread += chunk
            if chunk and not whole:
                continue
            xml, position = bytes(unread), 0
            for row in _ROW.finditer(xml, 0, len(xml) - len(chunk) + (whole.end() if whole else 0)):
                line = int(reference[2]) if (reference := _REFERENCE.search(row[2])) else line + 1
                yield xml[position : row.start()], line, row
                position = row.end()
            del unread[:position]
            if not chunk:
                yield bytes(unread), line, None
                return


def _extend_row(row: re.Match[bytes], line: int, start: int, cells: Cells, is_first: bool) -> bytes:
    prefix, attributes, left = row.groups(b"")
    right = b""
    if _reaches(left, start):  # Empty cells that only have a format make way for the new ones.
        own = list(_cells(left))
        left = b"".join(cell[0] for column, cell in own if column < start)
        right = b"".join(cell[0] for column, cell in own if column >= start + len(cells))
    # The new columns' names look like the header's last cell.
    style = is_first and (last := _LAST_CELL.match(left)) and _STYLE.search(last[1])
    new = cells_xml(line, start, cells, prefix.decode(), int(style[1]) if style else 0)
    attributes = _SPANS.sub(b"", attributes)  # This optional hint would now be wrong.
    return b"<%brow%b>%b%b%b</%brow>" % (prefix, attributes, left, new, right, prefix)


def _reaches(cells: bytes | None, column: int) -> bool:
    """Tell from its last cell whether a row may have a cell in this column or further right."""
    if not (last := _LAST_CELL.match(cells or b"")):
        return False
    reference = _REFERENCE.search(last[1])
    return not reference or column_number(reference[1]) >= column


def _cells(xml: bytes) -> Iterator[tuple[int, re.Match[bytes]]]:
    """Yield each cell with its column. A cell without a reference follows the one before it."""
    column = -1
    for cell in _CELL.finditer(xml):
        reference = _REFERENCE.search(cell[2])
        column = column_number(reference[1]) if reference else column + 1
        yield column, cell
