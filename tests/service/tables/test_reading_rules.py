"""The reader follows the rules of docs/tables.md, and stops where two readings are plausible."""

import csv
import io
import json
import logging
import random

import pyarrow
import pytest
from pyarrow import parquet

from fenlei.errors import DataError, SettingError
from fenlei.tables.columns import Columns
from fenlei.tables.formats import lines as by_line
from fenlei.tables.labelled import read_labelled
from fenlei.tables.reading import open_table
from tests.helpers.formats import xlsx


@pytest.fixture
def save(tmp_path):
    def save(content, name="rows.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def texts_of(path, **options):
    """The texts that `predict` classifies."""
    columns = Columns(**options)
    with open_table(path, columns, may_be_plain=True) as table:
        (at,) = columns.find_text(table.header, table.where)
        return [cells[at] for _, cells in table.rows]


def labels_of(path, **options):
    return read_labelled(path, Columns(**options)).label_sets


@pytest.mark.parametrize(
    "content",
    [
        "id,message,channel\n1,a; b,mail\n2,c; d,text\n",
        ",label,text\n0,x,a; b\n1,y,c; d\n",
        "Feedback\nFor the board\n\nid,body\n1,a; b\n2,c; d\n",
        "Exported, 4 January\n\nid,tweet\n1,a; b\n2,c; d\n",
        "Title:,Reviews\nid,评价内容,Liked\n1,a; b,1\n2,c; d,0\n",
        '"Q3" report\nid|comment_text\n1|a; b\n2|c; d\n',
        "Export\ntext\na; b\nc; d\n",
        "message\na; b\nc; d\n",
    ],
)
def test_the_header_is_the_first_full_row_with_a_known_name(save, content):
    assert texts_of(save(content)) == ["a; b", "c; d"]


@pytest.mark.parametrize(
    "content",
    [
        "id,says,channel\n1,hello,mail\n2,bye,text\n3,again,mail\n",
        "says\nhello\nbye\nquestion\nagain\n",
        "Feedback\n\nsays,team\nhello there,a\nbye now,b\n",
        "K1,my bike is flat\nK2,open the gate\nK3,my bike is flat\n",
    ],
)
def test_no_data_row_becomes_the_header_and_no_id_the_text(save, content):
    with pytest.raises(DataError, match=r"--text-column.*--no-header"):
        texts_of(save(content))


@pytest.mark.parametrize(
    "lines",
    [
        ["one", "two", "well, three is late", "well, four is late", "well, five is late"],
        ["reach me by mail, text, or phone", "two", "", 'a 5" screen'],
        ["one", "text", "three"],
        ["good\tthe soup was hot", "good\tthe rice was fine", "bad\tit came late"],
    ],
)
def test_a_txt_file_is_one_text_a_line(save, lines):
    assert texts_of(save("\n".join(lines), "a.txt")) == lines


@pytest.mark.parametrize(
    "content", ["text\na\nb\n", "id,text\n1,a\n2,b\n", "Q3\nid\ttext\n1\ta\n2\tb"]
)
def test_a_txt_file_with_a_header_is_a_table(save, content):
    assert texts_of(save(content, "a.txt")) == ["a", "b"]


def test_columns_by_number(save):
    path = save("4,2027-01-01,hot soup\n0,2027-01-02,cold soup\n")
    data = read_labelled(path, Columns(["3"], "1", no_header=True))
    assert (data.texts, data.label_sets) == (["hot soup", "cold soup"], [("4",), ("0",)])
    assert read_labelled(path, data.columns_like(Columns(no_header=True))).texts == data.texts
    with pytest.raises(DataError, match="add --no-header"):
        texts_of(path, text=["3"])
    assert texts_of(save("Team,Says\nx,hello\ny,bye\n"), text=["2"]) == ["hello", "bye"]
    assert texts_of(save("text\nhi, you\nbye\n"), no_header=True) == ["text", "hi, you", "bye"]


def test_a_row_too_wide_is_named_in_a_file_with_no_header(save):
    with pytest.raises(DataError, match=r"Line 2 .* 3 cells"):
        labels_of(save("hot soup\ta\nlate\tvan\tb\nlost box\tb\ncold rice\ta\n"))


@pytest.mark.parametrize(
    "content", ['id,text\n1,"a b\n2,c d\n3,a 5"\n', 'text,label\n"a b,lost\na 5",screen\nc,lost\n']
)
def test_a_quote_that_swallows_rows_is_refused(save, content):
    with pytest.raises(DataError, match="quote at line 2"):
        texts_of(save(content))


def test_texts_with_commas_and_line_breaks_are_read_back(save):
    chooser = random.Random(0)
    parts = ["Hello, Ann", "thanks", "it broke, again", "很好,很快", "1,200 dollars", ""]
    texts = ["x " + "\n".join(chooser.choices(parts, k=3)) for _ in range(300)]
    csv.writer(file := io.StringIO()).writerows([("text", "label"), *((t, "good") for t in texts)])
    assert texts_of(save(file.getvalue())) == texts


@pytest.mark.parametrize("other", [[("Category", "Description"), ("a", "b")], [("late van", "b")]])
def test_a_second_sheet_with_rows_is_asked_about(tmp_path, other):
    xlsx(Data=[("text", "label"), ("hot soup", "a")], More=other)(path := tmp_path / "a.xlsx")
    with pytest.raises(DataError, match=r"'Data', 'More'.*--sheet"):
        texts_of(path)


def test_a_table_says_where_it_lies_in_its_sheet(tmp_path):
    xlsx(Data=[(), ("", "", "Q3"), ("", "", "id", "text"), (), ("", "", 1, "a")])(
        tmp_path / "a.xlsx"
    )
    with open_table(tmp_path / "a.xlsx", Columns()) as table:
        assert (table.sheet, table.header_line, table.first_column) == ("Data", 3, 2)
        assert list(table.rows) == [(5, ["1", "a"])]


@pytest.mark.parametrize(
    ("text", "content", "name"),
    [
        ("這個價格太貴了，要5€", "這個價格太貴了，要5€".encode("cp950"), "Big5"),
        ("我的包裹还没有到，花了5€", "我的包裹还没有到，花了5".encode("gbk") + b"\x80", "gb18030"),
        ("I don’t know", "I don’t know".encode("cp1252"), "windows-1252"),
        ("a £5 fee", "a £5 fee".encode("cp1252"), "windows-1252"),
    ],
)
def test_the_encoding_is_detected_however_late_it_shows(save, caplog, text, content, name):
    caplog.set_level(logging.INFO)
    assert texts_of(save(b"text\n" + (b"plain words " * 99 + b"\n") * 2000 + content))[-1] == text
    assert f"as {name}" in caplog.text


@pytest.mark.parametrize(
    ("text", "encoding"), [("배송이 너무 늦어요 환불해 주세요", "cp949"), ("hello", "utf-16-le")]
)
def test_another_encoding_must_be_named(save, text, encoding):
    path = save(f"text\n{text}\n".encode(encoding))
    with pytest.raises(DataError, match="--encoding"):
        texts_of(path)
    assert texts_of(path, encoding=encoding) == [text]


def test_decoding_is_strict(save):
    path = save(
        "text\nthe café’s open\n".encode() + "I don’t know, it’s café\n".encode("cp1252") * 9
    )
    with pytest.raises(DataError, match="--encoding"):
        texts_of(path)
    with pytest.raises(DataError, match="not utf-8 text at line 3"):
        texts_of(path, encoding="utf8")
    with pytest.raises(SettingError, match="not an encoding"):
        texts_of(path, encoding="base64")


def test_the_short_files_of_a_folder_share_an_encoding(tmp_path):
    texts = ["好", "送餐很快，味道也不错", "的确"]
    (tmp_path / "好评").mkdir()
    for at, text in enumerate(texts):
        (tmp_path / f"好评/{at}.txt").write_text(text, "utf-16" if at == 2 else "gbk")
    assert texts_of(tmp_path) == texts


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("value", [{"v": 1, "data": [{"text": "a"}]}, {"text": {"0": "a"}}])
def test_wrapped_json_is_refused_by_its_layout(save, value, indent):
    with pytest.raises(DataError, match="object around its rows"):
        texts_of(save(json.dumps(value, indent=indent), "a.json"))


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_is_read_in_parts(save, monkeypatch, indent):
    monkeypatch.setattr(by_line, "MOST_CELL_CHARACTERS", 100)
    texts = ["], {" * (at % 17) for at in range(200)]
    content = json.dumps([{"text": text} for text in texts], indent=indent)
    assert texts_of(save(content, "a.json")) == texts


def test_predictions_are_not_taken_for_the_truth(save):
    remembered = {"remembered_label": "label"}
    assert labels_of(save("text,gold_label,a_label,a_score\nt,x,y,0.9\n"), **remembered) == [("x",)]
    assert labels_of(save("text,label,score\nt,x,5\n")) == [("x",)]
    for content in ("text,a_label,a_score\nt,y,0.9\n", "text,category,label,score\nt,x,y,0.9\n"):
        with pytest.raises(DataError, match="--label-column"):
            labels_of(path := save(content), **remembered)
    assert labels_of(path, label="label") == [("y",)]


@pytest.mark.parametrize(
    "cells",
    [
        ("['a', 'b c']", "['a']"),
        ('["a","b c"]', "a"),
        ("['a' 'b c']", "['a']"),
        ("[a, b c]", "[a]"),
    ],
)
def test_lists_written_in_cells(save, cells):
    path = save("text\tlabel\n" + "".join(f"t\t{cell}\n" for cell in (*cells, "[]")))
    assert labels_of(path) == [("a", "b c"), ("a",), ()]


def test_lists_of_zeros_and_ones_are_refused(save):
    for cells in (("[1, 0]", "[0, 1]"), ("[1 0 0]", "[0 1 1]"), ("[1. 0.]", "[0. 1.]")):
        with pytest.raises(DataError, match="label names"):
            labels_of(save("text\tlabel\n" + "".join(f"t\t{cell}\n" for cell in cells)))
    assert labels_of(save("text\tlabel\nt\t[0]\nt\t[0, 1]\n")) == [("0",), ("0", "1")]


def test_labels_that_are_joined_or_written_two_ways(save, caplog):
    with pytest.raises(DataError, match="--label-separator '#'"):
        labels_of(save("text,label\nt,a#b\nt,a\n"))
    assert labels_of(save("text,label\nt,C#\nt,1.0\n"), known_labels=["1"]) == [("C#",), ("1.0",)]
    assert "'1', '1.0' differ only" in caplog.text


def test_a_label_column_with_other_values_than_yes_and_no_is_refused(save):
    with pytest.raises(DataError, match=r"'x' at line 3.*--label-column a .*--label-column 'b c'"):
        labels_of(save("text,a,b c\nt,1,0\nt,x,1\n"), label=["a", "b c"])


def test_parquet_times_are_read_without_pandas(tmp_path):
    moments = [1_700_000_000_123_456_789, 1_700_000_000_000_000_000]
    columns = {
        "text": ["a", "b"],
        "at": pyarrow.array(moments, pyarrow.timestamp("ns")),
        "zoned": pyarrow.array(moments, pyarrow.timestamp("ns", "Asia/Shanghai")),
        "all": pyarrow.array([moments, []], pyarrow.list_(pyarrow.timestamp("ns"))),
    }
    parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    with open_table(tmp_path / "a.parquet", Columns()) as table:
        (_, first), (_, second) = table.rows
    assert all(":13:20.123456789" in cell for cell in first[1:])
    assert second[2] == "2023-11-15T06:13:20+08:00"
