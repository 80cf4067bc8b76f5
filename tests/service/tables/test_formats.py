"""Every way of saving the same table gives the same result, in every command."""

import csv
import datetime
import io
import json
import logging
import zipfile

import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook

from fenlei.errors import DataError
from fenlei.tables.columns import Columns
from fenlei.tables.labelled import read_labelled
from tests.helpers.formats import (
    HEADER,
    ROWS,
    WAYS,
    delimited,
    text,
    xlsx,
)
from tests.helpers.samples import make_reviews


def rows_of(path, **columns):
    data = read_labelled(path, Columns(**columns))
    return list(zip(data.texts, map("+".join, data.label_sets), strict=True))


@pytest.mark.parametrize("way", WAYS)
def test_the_reader_gives_the_same_rows(saved, way):
    assert rows_of(saved / way) == ROWS


@pytest.mark.parametrize("command", ["evaluate", "predict"])
def test_each_command_gives_the_same_result(saved, fenlei, models_folder, command):
    def result(path):
        if command == "evaluate":
            return fenlei(command, models_folder / "blend", path, "--json")
        table = csv.reader(io.StringIO(fenlei(command, models_folder / "blend", path)))
        return [row[-2:] for row in table][1:]

    clean, *others = (result(saved / way) for way in WAYS)
    assert clean and others == [clean] * len(others)


def test_cells_of_a_workbook_and_of_json_stay_as_typed(tmp_path):
    xlsx(data=[HEADER, (7, 1), (1.5, True), ("NA", "007"), (datetime.date(2027, 1, 4), 10)])(
        tmp_path / "a.xlsx"
    )
    assert rows_of(tmp_path / "a.xlsx") == [
        ("7", "1"),
        ("1.5", "TRUE"),
        ("NA", "007"),
        ("2027-01-04", "10"),
    ]
    labels = ["1.0", "1", "true", '"None"', "null"]
    text("".join(f'{{"text": "x", "label": {each}}}\n' for each in labels))(tmp_path / "a.jsonl")
    assert [label for _, label in rows_of(tmp_path / "a.jsonl")] == ["1.0", "1", "true", "None"]


def test_a_sheet_is_asked_for_when_several_could_be_meant(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    xlsx(Jan=[HEADER, ("a", "x")], Feb=[(), HEADER, ("b", "y"), ("c", "")])(
        path := tmp_path / "a.xlsx"
    )
    with pytest.raises(DataError, match=r"'Jan', 'Feb'.*--sheet"):
        rows_of(path)
    with pytest.raises(DataError, match="no sheet 'Mar'"):
        rows_of(path, sheet="Mar")
    assert rows_of(path, sheet="feb") == [("b", "y")]
    assert "with no label, at line 4" in caplog.text


def test_a_label_that_is_merged_down_belongs_to_each_row(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B2:C2", "Reviews")
        sheet.write_column("B3", ["text", "a", "b", "c"])
        sheet.write_column("C3", ["label", "", "", "y"])
        sheet.merge_range("C4:C5", "x")
    assert rows_of(tmp_path / "a.xlsx") == [("a", "x"), ("b", "x"), ("c", "y")]


def test_a_file_past_a_limit_is_refused_before_it_is_read(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "corner.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, HEADER)
        sheet.write("XFD1048576", "stray")
    with pytest.raises(DataError, match="stray cells"):
        rows_of(tmp_path / "corner.xlsx")
    with zipfile.ZipFile(tmp_path / "huge.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", " " * 1000)
        archive.infolist()[0].file_size = 3 * 2**30
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2**30 + 1)
    for name in ("huge.xlsx", "huge.csv"):
        with pytest.raises(DataError, match="more than 1 GB"):
            rows_of(tmp_path / name)


@pytest.mark.parametrize("way", [name for name in WAYS if name != "folder"])
def test_a_file_cut_short_is_refused_or_gives_every_whole_row(saved, way, tmp_path):
    whole = (saved / way).read_bytes()
    is_packed = way.endswith((".xlsx", ".xls", ".gz", ".json", ".parquet"))
    encoding = "utf-16" if way == "label-first.tsv" else "latin-1"
    for size in range(1, len(whole), len(whole) // 23):
        (tmp_path / way).write_bytes(whole[:size])
        try:
            rows = rows_of(tmp_path / way)
        except DataError as error:
            assert way in str(error) or "label" in str(error)
            continue
        if is_packed:  # Only padding can be lost unnoticed.
            assert rows == ROWS
            continue
        lines_left, lines = (
            each.decode(encoding, "ignore").count("\n") for each in (whole[:size], whole)
        )
        kept = len(ROWS) - (lines - lines_left)
        # The row that was cut may be read too, in part.
        assert rows[:kept] == ROWS[:kept] and len(rows) - kept in (0, 1)


def test_predict_keeps_types_and_makes_no_formula_in_a_workbook(fenlei, models_folder, tmp_path):
    day = datetime.date(2027, 1, 4)
    rows = [(7, "=1+1 soup", day), ("007", "<r>laptop</r>", "https://example.com")]
    xlsx(data=[("id", "text", "when"), *rows])(tmp_path / "in.xlsx")
    for name in ("out.xlsx", "out.jsonl"):
        fenlei(
            "predict",
            models_folder / "blend",
            tmp_path / "in.xlsx",
            "--explain",
            "--out",
            tmp_path / name,
        )
    header, *written = (
        CalamineWorkbook.from_path(tmp_path / "out.xlsx")
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()
    )
    assert header == ["id", "text", "when", "label", "score", "words"]
    assert [(*row[:4], row[5].split(", ")[0]) for row in written] == [
        (*rows[0], "food", "soup"),
        (*rows[1], "device", "laptop"),
    ]
    with zipfile.ZipFile(tmp_path / "out.xlsx") as archive:
        assert b"<f>" not in archive.read("xl/worksheets/sheet1.xml")
    first = json.loads((tmp_path / "out.jsonl").read_text("utf-8").splitlines()[0])
    assert (first["id"], first["when"], first["words"][0]) == (7, "2027-01-04", "soup")


def test_a_text_too_long_for_excel_is_refused_and_not_cut(fenlei, models_folder, tmp_path):
    delimited([("text",), ("soup " * 7000,)])(tmp_path / "in.csv")
    with pytest.raises(DataError, match="does not fit in Excel"):
        fenlei(
            "predict", models_folder / "blend", tmp_path / "in.csv", "--out", tmp_path / "out.xlsx"
        )
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_predict_gives_the_same_rows_on_two_cores(fenlei, models_folder, tmp_path):
    rows = [(at, f"{each} " * 30) for at, (each, _) in enumerate(make_reviews(3500))]
    delimited([("id", "text"), *rows])(tmp_path / "in.csv")
    one, two = (
        fenlei("predict", models_folder / "blend", tmp_path / "in.csv", "--threads", n)
        for n in (1, 2)
    )
    assert one == two and one.count("\n") == len(rows) + 1
