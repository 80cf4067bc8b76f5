"""Excel's xlsx and xls."""

import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from fenlei.errors import DataError, listed, quoted
from fenlei.tables import headers
from fenlei.tables.columns import Columns
from fenlei.tables.files import MOST_BYTES, too_large
from fenlei.tables.table import Row, Table, as_cell, check_cells, needs_files_extra, typed

_find_filled_cells = re.compile(rb'c [^<>]{0,99}?\br="([A-Z]{1,3})(\d{1,9})"[^<>/]{0,99}>').findall
_CHUNK_BYTES = 2**22


def read_workbook(file: IO[bytes], where: str, columns: Columns) -> Table:
    try:
        import python_calamine as calamine
    except ImportError:
        raise needs_files_extra(where) from None
    try:
        if zipfile.is_zipfile(file):
            _check_unpacked_size(file, where)
        file.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(file)
        shown = [
            each.name
            for each in book.sheets_metadata
            if (each.visible, each.typ)
            == (calamine.SheetVisibleEnum.Visible, calamine.SheetTypeEnum.WorkSheet)
        ]
        names = _find_sheet(book.sheet_names, columns, where) or shown
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=True) for name in names}
    except (
        calamine.CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
    ) as error:
        raise DataError(
            f"{where} cannot be read as a workbook ({quoted(error)}). "
            'Save it again with no password, as xlsx or as "CSV UTF-8".'
        ) from error
    samples = {
        name: list(islice(_rows(each), headers.SAMPLE_ROWS)) for name, each in sheets.items()
    }
    name = _choose_sheet(samples, columns, where)
    where = f"sheet {quoted(name)} of {where}"
    found, best = (
        headers.without_header(samples[name], columns),
        headers.best_header(samples[name], columns),
    )
    assert best is not None
    start, header = found or (best[1], [])
    headers.note_start(where, start, has_header=not found)
    rows = islice(_rows(sheets[name]), start - 1, None)
    header = header or list(map(str, next(rows)[1]))
    fitted = headers.fit_to_header(rows, len(header), where, "Give the table a header row.")
    sheet = sheets[name]
    return Table(
        where, header, fitted, sheet.height, None if found else start, name, sheet.start[1]
    )


def _check_unpacked_size(file: IO[bytes], where: str) -> None:
    """The reader holds a sheet whole, with the empty cells between its corners."""
    with zipfile.ZipFile(file) as archive:
        if sum(each.file_size for each in archive.infolist()) > MOST_BYTES:
            raise too_large(where)
        for member in archive.infolist():
            width = height = 0
            with archive.open(member) as content:  # It fails if the declared size is false.
                while chunk := content.read(_CHUNK_BYTES):
                    if "sheet" in member.filename and (cells := _find_filled_cells(chunk)):
                        letters, numbers = zip(*cells, strict=True)
                        width = max(width, *map(_column_number, set(letters)))
                        height = max(height, *map(int, numbers))
            check_cells(width * height, where)


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _find_sheet(names: list[str], columns: Columns, where: str) -> list[str]:
    if (asked := columns.sheet) is None:
        return []
    found = [name for name in names if name.strip().casefold() == asked.strip().casefold()]
    if not found and not columns.is_sheet_optional:
        raise DataError(
            f"{where} has no sheet {quoted(asked)}. Give --sheet one of: {listed(names)}."
        )
    return found


def _choose_sheet(samples: dict[str, list[Row]], columns: Columns, where: str) -> str:
    """The only one with anything in it, or the only one with a header that we know."""
    found = {name: headers.best_header(rows, columns) for name, rows in samples.items()}
    filled = {name: best[0][0] for name, best in found.items() if best}
    if not filled:
        raise headers.empty(where)
    likely = [name for name, known in filled.items() if known or len(filled) == 1]
    if len(likely) != 1:
        raise DataError(f"{where} has the sheets {listed(list(filled))}. Name one with --sheet.")
    return likely[0]


def _rows(sheet: Any) -> Iterator[Row]:
    """A cell that is merged down over several rows belongs to each of them."""
    if not sheet.height:
        return
    merges = defaultdict(list)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        merges[top].append((left - sheet.start[1], bottom))
    carried: list[tuple[int, int, str]] = []
    for row, values in enumerate(sheet.iter_rows()):
        cells = [each if type(each) is str else _as_shown(each) for each in values]
        carried = [each for each in carried if each[1] >= row]
        for column, _, cell in carried if any(cells) else ():
            cells[column] = cell
        carried += [(at, end, cells[at]) for at, end in merges.get(row, ()) if 0 <= at < len(cells)]
        yield row + 1, cells


def _as_shown(value: Any) -> str:
    """Excel has no whole numbers, and writes truth in capitals."""
    if isinstance(value, bool):
        return typed(str(value).upper(), value)
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e21
    return as_cell(int(value) if is_whole else value)
