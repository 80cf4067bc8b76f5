"""Reads one sheet of an xlsx or xls workbook."""

import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import IO, Any

from fenlei.errors import DataError, listed, quoted
from fenlei.tables import headers
from fenlei.tables.columns import Columns
from fenlei.tables.excel.sizes import check_xls_size, check_xlsx_size
from fenlei.tables.files import needs_files_extra
from fenlei.tables.limits import check_cell_lengths
from fenlei.tables.table import ErrorCell, Row, Table, as_cell, typed

_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)


def read_workbook(file: IO[bytes], where: str, columns: Columns) -> Table:
    try:
        import python_calamine as calamine

        (check_xlsx_size if zipfile.is_zipfile(file) else check_xls_size)(file, where)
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
    except ImportError:
        raise needs_files_extra(where) from None
    except (calamine.CalamineError, *_DAMAGED) as error:
        raise DataError(
            f"{where} cannot be read as a workbook ({quoted(error)}). "
            'Save it again with no password, as xlsx or as "CSV UTF-8".'
        ) from error
    samples = {name: headers.take_sample(_rows(each, where)) for name, each in sheets.items()}
    name = _choose_sheet(samples, where)
    where, sheet = f"sheet {quoted(name)} of {where}", sheets[name]
    layout = headers.find_layout({"": samples[name]}, columns, where)
    header = list(map(str, layout.names))
    rows = islice(_rows(sheet, where), layout.line - 1 + layout.has_header, None)
    fitted = headers.fit_to_header(rows, len(header), where, "Give the table a header row.")
    header_line = layout.line if layout.has_header else None
    _, first_column = sheet.start or (0, 0)
    return Table(where, header, fitted, sheet.height, header_line, name, first_column)


def _find_sheet(names: list[str], columns: Columns, where: str) -> list[str]:
    if (asked := columns.sheet) is None:
        return []
    found = [name for name in names if name.strip().casefold() == asked.strip().casefold()]
    if not found and not columns.is_sheet_optional:
        raise DataError(
            f"{where} has no sheet {quoted(asked)}. Give --sheet one of: {listed(names)}."
        )
    return found


def _choose_sheet(samples: dict[str, list[Row]], where: str) -> str:
    """Choose the only sheet with content. A sheet with a single cell counts as a note."""
    sizes = {
        name: sum(headers.count_filled(cells) for _, cells in rows[:2])
        for name, rows in samples.items()
        if rows
    }
    if not sizes:
        raise headers.empty(where)
    tables = [name for name, size in sizes.items() if size > 1] or list(sizes)
    if len(tables) > 1:
        raise DataError(f"{where} has the sheets {listed(tables)}. Name one with --sheet.")
    return tables[0]


def _rows(sheet: Any, where: str) -> Iterator[Row]:
    """A cell that is merged down over several rows belongs to each of them."""
    from python_calamine import CellError

    if not sheet.height:
        return
    merges = defaultdict(list)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        merges[top].append((left - sheet.start[1], bottom))
    carried: list[tuple[int, int, str]] = []
    for row, values in enumerate(sheet.iter_rows(preserve_errors=True)):
        cells = [each if type(each) is str else _as_shown(each, CellError) for each in values]
        carried = [each for each in carried if each[1] >= row]
        for column, _, cell in carried if any(cells) else ():
            cells[column] = cell
        carried += [(at, end, cells[at]) for at, end in merges.get(row, ()) if 0 <= at < len(cells)]
        check_cell_lengths(cells, where)
        yield row + 1, cells


def _as_shown(value: Any, error_type: Any) -> str:
    """Return the cell as Excel shows it: 1.0 is 1, and booleans are in capitals."""
    if isinstance(value, error_type):
        return typed("", value.value, ErrorCell)
    if isinstance(value, bool):
        return typed(str(value).upper(), value)
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e21
    # Converting the float directly would invent digits for a long id, and its repr does not.
    return as_cell(int(Decimal(repr(value))) if is_whole else value)
