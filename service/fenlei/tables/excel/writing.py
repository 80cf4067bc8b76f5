"""Writes a new xlsx workbook as a stream, with no temporary file. No cell is ever a formula."""

import datetime
import re
import zipfile
from collections.abc import Iterable, Sequence
from functools import cache
from html import escape
from itertools import chain
from typing import BinaryIO, NamedTuple

from fenlei.errors import DataError
from fenlei.tables.table import Cells, ErrorCell, value_of

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 2**20, 2**14, 32_767
# Excel keeps 15 digits of a number, and by default shows at most 11.
_LARGEST_EXACT, _LARGEST_SHOWN = 10**15, 10**11
# Excel counts days from here. It takes 1900 for a leap year, so earlier dates are written as text.
_EPOCH, _FIRST_YEAR = datetime.datetime(1899, 12, 30), 1901
_DAY = datetime.timedelta(days=1)
# What XML cannot hold is written as _x0001_, so text that looks like that is escaped too.
_NEEDS_ESCAPE = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")

# A cell's style is the position of its number format here, from 1.
_FORMATS = ("0", "yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "hh:mm:ss", "[h]:mm:ss")
_INTEGER, _DATE, _DATE_AND_TIME, _TIME, _DURATION = range(1, len(_FORMATS) + 1)

_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_RELATED = f"{_SCHEMAS}/officeDocument/2006/relationships"
_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"
WORKBOOK_TYPE = f"{_TYPE}.sheet.main+xml"
_SHEET = "xl/worksheets/sheet1.xml"
_CHOICES = "worksheets/sheet2.xml"
_PARTS = {
    "[Content_Types].xml": f"""<Types xmlns="{_SCHEMAS}/package/2006/content-types">
<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>
<Default Extension="xml" ContentType="application/xml"/>
<Override PartName="/xl/workbook.xml" ContentType="{WORKBOOK_TYPE}"/>
<Override PartName="/xl/styles.xml" ContentType="{_TYPE}.styles+xml"/>
<Override PartName="/{_SHEET}" ContentType="{_TYPE}.worksheet+xml"/></Types>""",
    "_rels/.rels": f"""<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">
<Relationship Id="rId1" Type="{_RELATED}/officeDocument" Target="xl/workbook.xml"/>
</Relationships>""",
    "xl/_rels/workbook.xml.rels": f"""<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">
<Relationship Id="rId1" Type="{_RELATED}/worksheet" Target="worksheets/sheet1.xml"/>
<Relationship Id="rId2" Type="{_RELATED}/styles" Target="styles.xml"/></Relationships>""",
    "xl/workbook.xml": f"""<workbook {_MAIN} xmlns:r="{_RELATED}">
<bookViews><workbookView/></bookViews>
<sheets><sheet name="Sheet1" sheetId="1" r:id="rId1"/></sheets></workbook>""",
    "xl/styles.xml": f"""<styleSheet {_MAIN}><numFmts>
{"".join(f'<numFmt numFmtId="{n}" formatCode="{code}"/>' for n, code in enumerate(_FORMATS, 164))}
</numFmts><fonts><font><sz val="11"/><name val="Calibri"/></font></fonts>
<fills><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/>
</fill></fills><borders><border/></borders><cellStyleXfs><xf/></cellStyleXfs><cellXfs><xf/>
{"".join(f'<xf numFmtId="{n}" applyNumberFormat="1"/>' for n, _ in enumerate(_FORMATS, 164))}
</cellXfs><cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>
</styleSheet>""",
}
_SHEET_START = f"""<worksheet {_MAIN}><sheetViews><sheetView workbookViewId="0">
<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>
</sheetView></sheetViews><sheetData>"""


class Choices(NamedTuple):
    """A drop-down list for the cells of one column, counted from 0."""

    column: int
    values: Sequence[str]


def write_workbook(
    file: BinaryIO, header: Cells, rows: Iterable[Cells], choices: Choices | None = None
) -> None:
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (_PARTS | (_parts_for(choices) if choices else {})).items():
            archive.writestr(name, content)
        with archive.open(_SHEET, "w") as sheet:
            sheet.write(_SHEET_START.encode())
            written = 0
            for line, cells in enumerate(chain([header], rows), 1):
                written += sheet.write(_row_xml(line, cells))
                if written > zipfile.ZIP64_LIMIT * 0.9:
                    raise DataError("The sheet would be over 1.8 GB. Write .csv or .jsonl.")
            drop_down = _drop_down_xml(choices) if choices else ""
            sheet.write(f"</sheetData>{drop_down}</worksheet>".encode())


def _parts_for(choices: Choices) -> dict[str, str]:
    """Put the values in a hidden sheet. A list in the rule itself could hold no comma."""
    rows = b"".join(_row_xml(line, [each]) for line, each in enumerate(choices.values, 1))
    added = {
        "[Content_Types].xml": (
            "</Types>",
            f'<Override PartName="/xl/{_CHOICES}" ContentType="{_TYPE}.worksheet+xml"/>',
        ),
        "xl/_rels/workbook.xml.rels": (
            "</Relationships>",
            f'<Relationship Id="rId3" Type="{_RELATED}/worksheet" Target="{_CHOICES}"/>',
        ),
        "xl/workbook.xml": (
            "</sheets>",
            '<sheet name="choices" sheetId="2" state="hidden" r:id="rId3"/>',
        ),
    }
    parts = {name: _PARTS[name].replace(end, new + end) for name, (end, new) in added.items()}
    sheet = f"<worksheet {_MAIN}><sheetData>{rows.decode()}</sheetData></worksheet>"
    return parts | {f"xl/{_CHOICES}": sheet}


def _drop_down_xml(choices: Choices) -> str:
    """Excel warns of another value and allows it, since it may be a new label or several."""
    column = column_letters(choices.column)
    return (
        '<dataValidations count="1"><dataValidation type="list" errorStyle="warning" '
        f'allowBlank="1" showErrorMessage="1" sqref="{column}2:{column}{_MOST_ROWS}">'
        f"<formula1>choices!$A$1:$A${len(choices.values)}</formula1>"
        "</dataValidation></dataValidations>"
    )


def _row_xml(line: int, cells: Cells) -> bytes:
    return b'<row r="%d">%b</row>' % (line, cells_xml(line, 0, cells))


def cells_xml(line: int, start: int, cells: Cells, prefix: str = "", text_style: int = 0) -> bytes:
    """Return the XML of cells from column `start` (from 0), under the namespace `prefix`."""
    parts = []
    for column, cell in enumerate(cells, start):
        is_long = isinstance(cell, str) and len(cell) > _MOST_CHARACTERS
        if line > _MOST_ROWS or column >= _MOST_COLUMNS or is_long:
            raise DataError(
                f"Row {line:,} does not fit in Excel, which takes {_MOST_ROWS:,} rows, "
                f"{_MOST_COLUMNS:,} columns and {_MOST_CHARACTERS:,} characters a cell. "
                "Write .csv or .jsonl."
            )
        opening = f'<{prefix}c r="{column_letters(column)}{line}"'
        if number := _as_number(value_of(cell)):
            parts.append(f"{opening} {number[0]}><{prefix}v>{number[1]}</{prefix}v></{prefix}c>")
        elif shown := cell.value if isinstance(cell, ErrorCell) else cell:
            text = _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", str(shown))
            text = escape(text, quote=False).replace("\r", "&#13;")
            parts.append(
                f'{opening} s="{text_style}" t="inlineStr"><{prefix}is><{prefix}t '
                f'xml:space="preserve">{text}</{prefix}t></{prefix}is></{prefix}c>'
            )
    return "".join(parts).encode(errors="replace")


@cache
def column_letters(column: int) -> str:
    return (column_letters(column // 26 - 1) if column >= 26 else "") + chr(65 + column % 26)


def _as_number(value: object) -> tuple[str, float] | None:
    """Return the cell's XML attribute and number, if Excel can store the value exactly as one."""
    match value:
        case str():
            return None
        case bool():
            return 't="b"', int(value)
        case int() | float() if abs(value) < _LARGEST_EXACT:
            is_long_id = abs(value) >= _LARGEST_SHOWN and isinstance(value, int)
            return f's="{_INTEGER * is_long_id}"', value
        case datetime.datetime() if value.year >= _FIRST_YEAR:
            return f's="{_DATE_AND_TIME}"', (value.replace(tzinfo=None) - _EPOCH) / _DAY
        case datetime.date() if value.year >= _FIRST_YEAR:
            return f's="{_DATE}"', (value - _EPOCH.date()).days
        case datetime.time():
            return f's="{_TIME}"', (datetime.datetime.combine(_EPOCH, value, None) - _EPOCH) / _DAY
        case datetime.timedelta() if value.days >= 0:
            return f's="{_DURATION}"', value / _DAY
    return None
