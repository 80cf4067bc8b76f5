"""What `predict` writes: other cells stay as they were, and no input or partial file is at risk."""

import csv
import datetime
import io
import os
import random
import re
import signal
import subprocess
import sys
import zipfile
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pyarrow
import pytest
import xlsxwriter
import xlwt
from pyarrow import parquet
from python_calamine import CalamineWorkbook

from fenlei.atomic import write_atomically
from fenlei.errors import SettingError
from fenlei.prediction.files import _deciding_words
from fenlei.results import AttentionResult, Token
from fenlei.tables.columns import Columns
from fenlei.tables.excel.copying import copy_with_columns
from fenlei.tables.labelled import read_labelled
from fenlei.tables.reading import open_table
from fenlei.tables.table import as_cell
from fenlei.tables.writing import write_table
from tests.helpers.paths import FORMAT_1, ROOT
from tests.helpers.servers import FENLEI, wait_for

MODEL = ROOT / "service/fenlei/demo/banking-en"
TEXT, LABEL = "I want to change my pin", "change_pin"
SHEET = "xl/worksheets/sheet1.xml"


def cells_of(path, sheet=0):
    found = CalamineWorkbook.from_path(path).get_sheet_by_index(sheet, load_merged_cells=False)
    return found.to_python(skip_empty_area=False)


def parts_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_signed_numbers_stay_and_formulas_are_guarded(tmp_path):
    numbers = ["-1,200.50", "-1.5e-3", "-5%", "+15", "-.5", "-1 200,50", "-$3", "-3 €", " -7 ", "-"]
    formulas = ["=1", "-1+1", "+A1", "-1e1(2)", "@x", "-5%+cmd|x", " \t=1", "＝1", "--1", "-1\n=2"]
    write_table(tmp_path / "a.csv", ["a"], [[each] for each in numbers + formulas])
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row[0] for row in csv.reader(file)][1:] == numbers + [f"'{x}" for x in formulas]


def test_a_workbook_is_copied_with_only_the_new_cells_added(fenlei, tmp_path, caplog):
    source, out = tmp_path / "a.xlsx", tmp_path / "b.xlsx"
    with xlsxwriter.Workbook(source) as book:
        sheet, secret = book.add_worksheet("R&D"), book.add_worksheet("Salaries")
        secret.write("A1", 100)
        secret.hide()
        sheet.merge_range("B1:D1", "Tickets")
        sheet.write_row("B3", ["text", "id", "time", "sum", "link"], book.add_format({"bold": 1}))
        for row in (4, 6):
            sheet.write_row(f"B{row}", [TEXT, 6.22202123456789e18])
            sheet.write(f"D{row}", 0.4, book.add_format({"num_format": "hh:mm"}))
            sheet.write_formula(f"E{row}", "=NA()", value="#N/A")
            sheet.write_url(f"F{row}", "https://example.com/")
        chart = book.add_chart({"type": "bar"})
        chart.add_series({"values": "='R&D'!$D$4:$D$6"})
        sheet.insert_chart("K2", chart)
    fenlei("predict", MODEL, source, "--out", out)
    labels = [row[6] for row in cells_of(out)]
    assert labels == ["", "", "label", LABEL, "", LABEL] and 0.5 < cells_of(out)[3][7] <= 1
    before, after = parts_of(source), parts_of(out)
    added = rb'<c r="[GH]\d".*?</c>| spans="[^"]*"|<dimension[^>]*>'
    assert b'<dimension ref="B1:H6"' in after[SHEET]
    for parts in (before, after):
        parts[SHEET] = re.sub(added, b"", parts[SHEET])
    assert after == before
    assert "hidden sheets: 'Salaries'" in caplog.text


def test_a_filter_and_an_excel_table_take_in_the_new_columns(fenlei, tmp_path):
    with xlsxwriter.Workbook(source := tmp_path / "a.xlsx") as book:
        for name in ("table", "other"):
            columns = [{"header": "id"}, {"header": "text"}]
            book.add_worksheet(name).add_table("A1:B2", {"columns": columns, "data": [[1, TEXT]]})
        sheet = book.add_worksheet("filter")
        sheet.write_row("A1", ["id", "text"])
        sheet.write_row("A2", [1, TEXT])
        sheet.autofilter("A1:B2")
    fenlei("predict", MODEL, source, "--sheet", "filter", "--out", tmp_path / "b.xlsx")
    fenlei("predict", MODEL, tmp_path / "b.xlsx", "--sheet", "table", "--out", tmp_path / "c.xlsx")
    parts = parts_of(tmp_path / "c.xlsx")
    assert b'<autoFilter ref="A1:D2"' in parts["xl/worksheets/sheet3.xml"]
    table = parts["xl/tables/table1.xml"]
    assert table.count(b'ref="A1:D2"') == 2 and b'count="4"' in table
    assert b'<tableColumn id="3" name="label"/><tableColumn id="4" name="score"/></' in table
    assert parts["xl/tables/table2.xml"] == parts_of(source)["xl/tables/table2.xml"]


@pytest.mark.parametrize("seed", range(12))
def test_columns_are_added_however_the_sheet_is_stored(seed, tmp_path, monkeypatch):
    chooser, source = random.Random(seed), tmp_path / "a.xlsx"
    monkeypatch.setattr("fenlei.tables.excel.copying._CHUNK_BYTES", chooser.choice([5, 97, 4096]))
    with xlsxwriter.Workbook(source) as book:
        sheet, shaded = book.add_worksheet(), book.add_format({"bg_color": "red"})
        for row in range(20):
            sheet.write_row(row, 0, [f"arrow> {row}", row])
            for column in range(2, chooser.randint(2, 7)):
                sheet.write_blank(row, column, None, shaded)
        if is_blocked := seed % 2:
            sheet.write_formula("C5", '=""', value="")
    parts = parts_of(source)
    if seed % 3 == 1:
        parts[SHEET] = re.sub(rb' r="\w+"', b"", parts[SHEET])
    if seed % 4 > 1:
        parts[SHEET] = re.sub(rb"(</?)(?=\w)", rb"\1x:", parts[SHEET]).replace(
            b"xmlns=", b"xmlns:x="
        )
    with zipfile.ZipFile(source, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    added = [(row + 1, [f"=<{row}&_x0041_", row / 2]) for row in range(20)]
    with (tmp_path / "b.xlsx").open("wb") as file:
        copy_with_columns(source, file, "Sheet1", 2, iter(added))
    assert cells_of(tmp_path / "b.xlsx") == [
        [f"arrow> {line - 1}", line - 1, *[""] * is_blocked, *cells] for line, cells in added
    ]


def test_a_new_workbook_keeps_values_and_makes_no_formula(tmp_path):
    values = ["=1+1", " <r>a&b</r> ", "007", "a\x01\r\n_x0041_😀", -1.5, 123456789012345, True]
    values += [datetime.date(2027, 1, 4), datetime.datetime(2027, 1, 4, 9, 30)]
    values += [datetime.time(9, 30), datetime.timedelta(hours=26)]
    write_table(tmp_path / "a.xlsx", ["x"] * len(values), [list(map(as_cell, values))])
    assert cells_of(tmp_path / "a.xlsx")[1] == values
    assert b"<f" not in parts_of(tmp_path / "a.xlsx")[SHEET]


def test_long_ids_keep_their_digits_in_another_format(fenlei, tmp_path):
    ids = [6222021234567890123, 9007199254740993]
    table = pyarrow.table({"id": ids, "text": [TEXT] * 2})
    parquet.write_table(table, tmp_path / "a.parquet")
    (tmp_path / "a.csv").write_text("id,text\n" + "".join(f"{x},{TEXT}\n" for x in ids), "utf-8")
    for name in ("a.parquet", "a.csv"):
        fenlei("predict", MODEL, tmp_path / name, "--out", tmp_path / "b.xlsx")
        assert [row[0] for row in cells_of(tmp_path / "b.xlsx")[1:]] == list(map(str, ids))
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["id", 622202123456789, str(ids[0]), 6.22202123456789e18])
        sheet.write_column("B1", ["text", TEXT, TEXT, TEXT])
    rows = list(csv.reader(io.StringIO(fenlei("predict", MODEL, tmp_path / "a.xlsx"))))
    assert [row[0] for row in rows[1:]] == ["622202123456789", str(ids[0]), "6222021234567890000"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
@pytest.mark.parametrize(
    "script",
    [
        '"$@" predict "$MODEL" - --out a.csv < a.csv',
        '"$@" predict "$MODEL" a.csv >> a.csv',
        'ln a.csv b.csv; "$@" predict "$MODEL" b.csv --out a.csv',
        '"$@" audit - --out a.csv < a.csv',
        'ln -s a.csv a.html; "$@" evaluate "$MODEL" - --report a.html < a.csv',
    ],
)
def test_the_input_is_never_the_output(script, tmp_path):
    (tmp_path / "a.csv").write_text(content := "text,label\nsoup,a\nlate,b\n", "utf-8")
    command, variables = ["sh", "-c", script, "sh", *FENLEI], os.environ | {"MODEL": str(MODEL)}
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 1 and "is the input file" in done.stderr
    assert (tmp_path / "a.csv").read_text("utf-8") == content


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("name", "out"), [("TERM", "b.csv"), ("HUP", "b.csv"), ("KILL", "b.xlsx")])
def test_a_killed_predict_leaves_no_worker_and_no_file(name, out, tmp_path):
    (source := tmp_path / "a.csv").write_text("text\n" + f"{TEXT * 20}\n" * 60_000, "utf-8")
    (tmp_path / out).write_text("earlier", "utf-8")
    command = [*FENLEI, "predict", MODEL, source, "--out", tmp_path / out, "--threads", "2"]
    with psutil.Popen(
        [*command, "--device", "cpu"], env=os.environ | {"TMPDIR": str(tmp_path)}
    ) as job:
        # Two workers, and multiprocessing's resource tracker.
        wait_for(lambda: len(job.children()) == 3, 120)
        children = job.children()
        job.send_signal(signal.Signals[f"SIG{name}"])
        assert job.wait() != 0

    def is_alive(child):
        with suppress(psutil.NoSuchProcess):
            return child.status() != psutil.STATUS_ZOMBIE

    wait_for(lambda: not any(map(is_alive, children)))
    assert {path.name for path in tmp_path.iterdir()} == {"a.csv", out}
    assert (tmp_path / out).read_text("utf-8") == "earlier"


@pytest.mark.parametrize("can_link", [True, False])
def test_a_file_has_no_name_until_it_is_whole(can_link, tmp_path, monkeypatch):
    if not can_link:
        monkeypatch.setattr("fenlei.atomic.sys", SimpleNamespace(platform="darwin"))
    (path := tmp_path / "a").write_bytes(b"old")
    path.chmod(0o660)
    mode = path.stat().st_mode
    with write_atomically(path) as file:
        file.write(b"new")
        assert sys.platform == "win32" or list(tmp_path.iterdir()) == [path]
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"new")
    assert path.stat().st_mode == mode


def test_a_sheet_without_a_header_gets_none(fenlei, tmp_path):
    write_table(tmp_path / "a.xlsx", ["x", TEXT], [["y", TEXT]])
    options = ("predict", MODEL, tmp_path / "a.xlsx", "--no-header", "--text-column", 2)
    fenlei(*options, "--out", tmp_path / "b.xlsx")
    assert [row[::2] for row in cells_of(tmp_path / "b.xlsx")] == [["x", LABEL], ["y", LABEL]]
    header, *rows = csv.reader(io.StringIO(fenlei(*options)))
    assert (header[2:], len(rows)) == (["predicted_label", "predicted_score"], 2)


def test_error_cells_are_written_back_but_are_never_texts_or_labels(fenlei, tmp_path):
    with xlsxwriter.Workbook(source := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["text", TEXT, TEXT])
        sheet.write_column("B1", ["label", LABEL])
        sheet.write_formula("B3", "=NA()", value="#N/A")
        sheet.write_formula("A4", "=1/0", value="#DIV/0!")
    rows = list(csv.reader(io.StringIO(fenlei("predict", MODEL, source))))
    assert [row[:3] for row in rows[2:]] == [[TEXT, "#N/A", LABEL], ["#DIV/0!", "", ""]]
    fenlei("predict", MODEL, source, "--out", tmp_path / "b.jsonl")
    assert '"label": "#N/A"' in (tmp_path / "b.jsonl").read_text("utf-8")
    with open_table(source, Columns()) as table:
        write_table(tmp_path / "b.xlsx", table.header, [cells for _, cells in table.rows])
    assert cells_of(tmp_path / "b.xlsx")[2:] == [[TEXT, "#N/A"], ["#DIV/0!", ""]]
    assert read_labelled(source, Columns()).label_sets == [(LABEL,)]


def test_two_models_label_one_sheet_under_their_prefixes(fenlei, tmp_path):
    first, second, third = (tmp_path / f"{name}.xlsx" for name in "abc")
    write_table(first, ["text", "label"], [[TEXT, "x"]])
    fenlei("predict", MODEL, first, "--prefix", "topic", "--out", second)
    fenlei("predict", FORMAT_1 / "multi-label", second, "--prefix", "=团队", "--out", third)
    added = ["topic_label", "topic_score", "=团队_label", "=团队_score", "=团队_labels"]
    assert cells_of(third)[0][2:] == added and cells_of(third)[1][2] == LABEL
    assert read_labelled(third, Columns()).label_sets == [("x",)]
    for prefix, message in [("Topic", "already has 'topic_label'"), (" ", "word"), ("a\n", "word")]:
        with pytest.raises(SettingError, match=message):
            fenlei("predict", MODEL, third, "--prefix", prefix)


def test_the_deciding_words_hold_no_punctuation():
    weights = {"!": 9, "，": 8, "…": 7, "+": 6, "＄": 5, "late": 1, "😡": 0.9, "5": 0.8, "we": 0.1}
    tokens = [Token(text, 0, 1, 0, weight) for text, weight in weights.items()]
    result = AttentionResult("delivery", 1, None, [], "attention", "delivery", tokens)
    assert _deciding_words(result) == ["late", "😡", "5"]


def test_new_columns_are_neither_hidden_nor_under_a_merged_cell(fenlei, tmp_path):
    with xlsxwriter.Workbook(source := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A1:H1", "Tickets")
        sheet.write_column("A3", ["text", TEXT])
        sheet.merge_range("B3:C3", "note")
        sheet.set_column("C:Z", options={"hidden": True})
    fenlei("predict", MODEL, source, "--out", out := tmp_path / "b.xlsx")
    assert [row[3] for row in cells_of(out)[2:]] == ["label", LABEL]
    columns = re.findall(rb'<col min="(\d+)" max="(\d+)"([^>]*)', parts_of(out)[SHEET])
    hidden = [(int(low), int(high), b"hidden" in rest) for low, high, rest in columns]
    assert hidden == [(3, 3, True), (4, 5, False), (6, 26, True)]


def test_what_cannot_be_kept_is_named(fenlei, tmp_path, caplog):
    book = xlwt.Workbook()
    for row, cell in enumerate(["text", TEXT]):
        (book.get_sheet(0) if row else book.add_sheet("old")).write(row, 0, cell)
    book.save(tmp_path / "a.xls")
    fenlei("predict", MODEL, tmp_path / "a.xls", "--out", tmp_path / "b.xlsx")
    assert "only the values of sheet 'old'" in caplog.text and "macros" in caplog.text
    with xlsxwriter.Workbook(source := tmp_path / "a.xlsx") as book:
        book.add_worksheet().add_table("A1:A2", {"header_row": False, "data": [[TEXT]] * 2})
    fenlei("predict", MODEL, source, "--no-header", "--out", tmp_path / "b.xlsx")
    assert "cannot take more columns" in caplog.text
