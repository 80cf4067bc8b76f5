"""One table, saved in each of the ways that people save tables."""

import csv
import gzip
import io
import json

import pyarrow
import xlsxwriter
import xlwt
from pyarrow import parquet

from tests.helpers.samples import make_reviews

# In the order in which a folder's files are read.
ROWS = sorted(
    [*make_reviews(70), ('soup, "tasty"; very', "food"), ("007", "food")], key=lambda row: row[1]
)


HEADER = ("text", "label")


def delimited(rows, encoding="utf-8", **dialect):
    def write(path):
        file = io.StringIO()
        csv.writer(file, **dialect).writerows(rows)
        path.write_bytes(file.getvalue().encode(encoding))

    return write


def xlsx(**sheets):
    def write(path):
        with xlsxwriter.Workbook(
            path, {"strings_to_formulas": False, "default_date_format": "yyyy-mm-dd"}
        ) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for at, row in enumerate(rows):
                    sheet.write_row(at, 0, row)

    return write


def xls(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for row, cells in enumerate([("评论内容", "标签"), *ROWS]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(path)


def folders(encoding):
    def write(path):
        for at, (text, label) in enumerate(ROWS):
            (path / label).mkdir(parents=True, exist_ok=True)
            (path / label / f"{at:03}.txt").write_text(text + "\n", encoding)
        (path / "food/.DS_Store").write_bytes(b"\0")

    return write


def text(content, encoding="utf-8", pack=bytes):
    return lambda path: path.write_bytes(pack(content.encode(encoding)))


RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


JSON_LINES = "".join(json.dumps(each) + "\n" for each in RECORDS)


SWAPPED = [row[::-1] for row in ROWS]


WAYS = {
    "clean.csv": delimited([HEADER, *ROWS]),
    "gbk.csv": delimited([("导出",), (), ("文本", "类别"), *ROWS], "gbk", delimiter=";"),
    "no-header.csv": delimited(ROWS),
    "label-first.tsv": delimited([("Reviews",), *SWAPPED], "utf-16", delimiter="\t"),
    "plain.xlsx": xlsx(data=[HEADER, *ROWS]),
    "busy.xlsx": xlsx(
        notes=[("Ask sales",)],
        data=[(), ("", "Q3"), ("", "ID", "Review", "Category"), *(("", 1, *row) for row in ROWS)],
    ),
    "no-header.xlsx": xlsx(data=SWAPPED),
    "old.xls": xls,
    "rows.jsonl": text("\n" + JSON_LINES, "utf-8-sig"),
    "rows.jsonl.gz": text(JSON_LINES, pack=gzip.compress),
    "array.json": text(json.dumps(RECORDS, indent=2)),
    "rows.parquet": lambda path: parquet.write_table(pyarrow.Table.from_pylist(RECORDS), path),
    "fasttext.txt": text("".join(f"__label__{label} {each}\n" for each, label in ROWS)),
    "folder": folders("utf-8"),
}
