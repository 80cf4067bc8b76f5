"""Several files, rows with no label, the list of labels, and the sheet that `sample` writes."""

import logging
import zipfile
from xml.etree import ElementTree

import pytest

from fenlei.errors import DataError
from fenlei.tables.columns import Columns
from fenlei.tables.label_lists import read_label_list
from fenlei.tables.sample_sheets import write_sample_sheet
from fenlei.tables.several_files import read_several

NAMES = ["food", "delivery", "price, fees"]


@pytest.fixture
def write(tmp_path):
    def write(name, text, encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return tmp_path / name

    return write


def pairs(rows):
    return list(zip(rows.texts, rows.label_sets, strict=True))


def test_the_later_file_wins_and_the_changes_are_counted(write, caplog):
    first = write("a.csv", "text,label\nCold soup,price\nlate,delivery\ndear,price\n")
    second = write("b.tsv", "Category\tContent\nfood\tcold  soup\ndelivery\tlate\n\tdear\n")
    with caplog.at_level(logging.INFO, "fenlei"):
        rows = read_several([first, second], Columns())
    assert pairs(rows) == [("dear", ("price",)), ("cold  soup", ("food",)), ("late", ("delivery",))]
    assert "Changed the label of 1 earlier row" in caplog.text


def test_with_names_blank_rows_and_files_with_no_label_column_are_unlabelled(write):
    files = [
        write("a.csv", "id,body\n1,cold soup\n2,\n"),
        write("b.csv", 'text,label\nlate,DELIVERY\nslow, \ndear,"price, fees"\n'),
        write("c.txt", "too salty\nno fork\n"),
        write("d.csv", "text,suggested,predicted_label,predicted_score\nburnt,food,food,0.9\n"),
    ]
    rows = read_several(files, Columns(), NAMES)
    assert pairs(rows) == [("late", ("delivery",)), ("dear", ("price, fees",))]
    assert rows.unlabelled == ["cold soup", "slow", "too salty", "no fork", "burnt"]


def test_a_label_that_is_not_listed_gets_the_nearest_name(write):
    data = write("a.csv", "text,label\ncold,food\nlate,delivry\n")
    with pytest.raises(DataError, match=r"'delivry', at line 3 .* Did you mean 'delivery'\?"):
        read_several([data], Columns(), NAMES)


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("text,Queue\nlate,delivery\n-cold soup,\nsalty,\n", Columns(label="Queue")),
        ("text,标签\nlate,delivery\n-cold soup,\nsalty,\n", Columns()),
        (
            "1,late,delivery\n2,-cold soup,\n3,salty,\n",
            Columns(["2"], "3", no_header=True),
        ),
    ],
)
def test_a_sample_sheet_gives_its_label_column_whatever_the_options(write, content, columns):
    data, sheet = write("a.csv", content), write("sheet.csv", "")
    lines = [line.split(",") for line in content.splitlines()]
    header = ["1", "2", "3"] if columns.no_header else lines[0]
    write_sample_sheet(sheet, header, lines[-2:], ["delivery", "delivery"], NAMES)
    filled = sheet.read_text("utf-8").replace("soup,,,", "soup,,food,")
    rows = read_several([data, write("sheet.csv", filled)], columns, NAMES)
    assert pairs(rows) == [("late", ("delivery",)), ("-cold soup", ("food",))]
    assert "salty" in rows.unlabelled


def test_suggestions_are_never_labels(tmp_path):
    sheet = tmp_path / "sheet.xlsx"
    write_sample_sheet(sheet, ["text", "label"], [["cold", ""]], ["food"], NAMES)
    rows = read_several([sheet], Columns(), NAMES)
    assert (rows.texts, rows.unlabelled) == ([], ["cold"])
    with pytest.raises(DataError, match="No row has a label"):
        read_several([sheet], Columns())
    with pytest.raises(DataError, match="guesses"):
        read_several([sheet], Columns(label="suggested"), NAMES)


def test_the_label_column_of_a_workbook_is_a_drop_down(tmp_path):
    sheet = tmp_path / "sheet.xlsx"
    write_sample_sheet(sheet, ["id", "text"], [["1", "cold"]], ["food"], [*NAMES, "=<退款>"])
    with zipfile.ZipFile(sheet) as archive:
        parts = {name: ElementTree.fromstring(archive.read(name)) for name in archive.namelist()}
    rule = parts["xl/worksheets/sheet1.xml"].find(".//{*}dataValidation")
    assert rule.get("sqref").startswith("C2:C")
    assert rule[0].text == "choices!$A$1:$A$4"
    assert list(parts["xl/worksheets/sheet2.xml"].itertext()) == [*NAMES, "=<退款>"]


def test_a_list_of_labels_has_names_and_descriptions(write):
    text = "food: taste: hot or cold\r\n\r\n billing:refund \n"
    text += "退款：顾客要求退钱\n物流:快递太慢了\nother:\n"
    assert read_label_list(write("labels.txt", text, "utf-16")) == {
        "food": "taste: hot or cold",
        "billing:refund": "",
        "退款": "顾客要求退钱",
        "物流": "快递太慢了",
        "other": "",
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [("food, delivery", "at least two"), ("food\nFood: taste", "twice"), ("a\nb\n: c", "no name")],
)
def test_a_faulty_list_of_labels_is_refused(write, text, cause):
    with pytest.raises(DataError, match=cause):
        read_label_list(write("labels.txt", text))
