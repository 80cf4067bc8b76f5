"""A small file that unpacks to a huge one is refused, within a cap on memory."""

import gzip
import subprocess
import sys
import zipfile

import pyarrow
import pytest
import xlsxwriter
import xlwt
from pyarrow import parquet

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The cap needs Linux's RLIMIT_DATA")

READ_UNDER_CAP = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (700 * 2**20,) * 2)
from fenlei.tables.columns import Columns
from fenlei.tables.labelled import read_labelled
read_labelled(pathlib.Path(sys.argv[1]), Columns())
"""
LONG, ROWS = "soup " * 6000, 40_000


def gzipped(start, filling=b"a"):
    def write(path):
        path.write_bytes(
            gzip.compress(start) + gzip.compress(filling * 2**20) * (400 // len(filling))
        )

    return write


def shared_string_xlsx(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for row in range(ROWS):
            sheet.write_string(row, 0, LONG)


def huge_cell_xlsx(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/worksheets/sheet1.xml", "w") as sheet,
    ):
        sheet.write(b'<worksheet><sheetData><row><c r="A1" t="inlineStr"><is><t>' + b"a" * 2**26)


def shared_string_xls(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for row in range(ROWS):
        sheet.write(row, 0, LONG)
    book.save(path)


def dictionary_parquet(text, rows, nested=False):
    def write(path):
        column = pyarrow.DictionaryArray.from_arrays([0] * rows, [text * 200_000])
        if nested:
            column = pyarrow.ListArray.from_arrays(list(range(rows + 1)), column)
        table = pyarrow.table({"text": column, "label": ["a"] * rows})
        parquet.write_table(
            table, path, store_schema=False, dictionary_pagesize_limit=2**30, write_statistics=False
        )

    return write


CELL, ALL_TEXT = "more than 10,000,000 characters", "more than 1 GB"
FILES = {
    "line.csv.gz": (gzipped(b"text,label\n"), CELL),
    "cell.csv.gz": (gzipped(b'text,label\n"', b"a" * 99 + b"\n"), CELL),
    "line.jsonl.gz": (gzipped(b'{"text": "'), CELL),
    "array.json.gz": (gzipped(b'[{"text": "'), CELL),
    "shared.xlsx": (shared_string_xlsx, ALL_TEXT),
    "cell.xlsx": (huge_cell_xlsx, CELL),
    "shared.xls": (shared_string_xls, ALL_TEXT),
    "dictionary.parquet": (dictionary_parquet("soup ", 3000), ALL_TEXT),
    "lists.parquet": (dictionary_parquet("soup ", 3000, nested=True), ALL_TEXT),
    "cell.parquet": (dictionary_parquet("a" * 60, 2), CELL),
}


@pytest.mark.parametrize("name", FILES)
def test_it_is_refused_in_little_memory(tmp_path, name):
    write, message = FILES[name]
    write(tmp_path / name)
    command = [sys.executable, "-c", READ_UNDER_CAP, tmp_path / name]
    last_line = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()[-1]
    assert "DataError" in last_line and message in last_line
