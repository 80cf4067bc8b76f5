import csv
import gzip
import io
import logging

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from fenlei.errors import DataError
from fenlei.evaluation.metrics import measure
from fenlei.tables.columns import Columns
from fenlei.tables.labelled import read_labelled

ROWS = [
    ("送餐很快，味道也不錯", "好評"),
    ('He said "no", twice; then\nleft', "NA"),
    ("007", "1.0"),
    ("等了兩個小時，飯都涼了", "None"),
]


def saved(rows=ROWS, header=("text", "label"), **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows([header, *rows])
    return file.getvalue()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read(content, **columns):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        data = read_labelled(path, Columns(**columns))
        return list(zip(data.texts, map("+".join, data.label_sets), strict=True))

    return read


WAYS = {
    **{repr(each): saved(delimiter=each) for each in ",\t;|"},
    **{each: saved().encode(each) for each in ("utf-8-sig", "utf-16", "gbk", "big5")},
    "gzip": gzip.compress(saved().encode()),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "old Mac": saved(lineterminator="\r"),
    "capitals": saved(header=(" TEXT ", "Label")),
    "Chinese names": saved(header=("評論內容", "类别")),
    "title": "Reviews\n导出于 2027, by text\n\n" + saved(),
    "sep line": "sep=;\n" + saved(delimiter=";"),
    "empty rows": ",\n" + saved() + ",\n\n \n",
    "joined files": saved(ROWS[:2]) + saved(ROWS[2:]),
    "other columns": saved([(1, y, "t", x) for x, y in ROWS], ("id", "label", "title", "text")),
    "padded labels": saved([(text, f" {label} ") for text, label in ROWS]),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_saving_gives_the_same_rows(read, way):
    assert read(WAYS[way]) == ROWS


def test_windows_1252(read):
    rows = [("The café’s crème brûlée was “fine”", "good"), ("It cost €5 – too much", "bad")]
    assert read(saved(rows).encode("cp1252")) == rows


def test_quotes_in_a_tsv_file_that_does_not_quote_are_text(read):
    rows = [('"Great, it opens', "a"), ("plain", "b"), ('a 5 inch screen"', "c"), ('"so" so', "d")]
    assert read("text\tlabel\n" + "".join(f"{x}\t{y}\n" for x, y in rows)) == rows


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.text('ab很"\t,;\n ', max_size=8), min_size=1, max_size=5), st.sampled_from(",\t;")
)
def test_what_a_spreadsheet_quotes_is_read_back(read, texts, separator):
    # A cell with both can look like whole rows of a file that does not quote, and is read so.
    assume(separator != "\t" or not any("\t" in text and "\n" in text for text in texts))
    rows = [(text, "x") for text in texts]
    assert read(saved(rows, delimiter=separator)) == rows


def test_named_columns_are_joined(read):
    content = "Subject,Details,Team,label\nhi,there,sales,old\n"
    assert read(content, text=["subject", "Details"], label="team") == [("hi\nthere", "sales")]


def test_skipped_rows_and_lookalike_labels_are_reported(read, caplog):
    caplog.set_level(logging.INFO)
    assert len(read('text,label\n"a\nb",Good\nc,\nd\ne,good\n')) == 2
    assert "Skipped 2 row(s) with no label, at line 4, 5" in caplog.text
    assert "'Good', 'good' differ only in case" in caplog.text
    assert "text from 'text', label from 'label'" in caplog.text


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("", {}, "is empty"),
        ("text,label\n", {}, "no rows"),
        ("a,b\n1,2\n", {}, "'a', 'b'.*--text-column"),
        ("a,b\nwhy,question\nx,y\n", {}, "'a', 'b'.*--text-column"),
        ("text,b\n1,2\n", {}, "--label-column"),
        ("review,content,label\n1,2,3\n", {}, "Cannot tell"),
        ("text,label\n1,2\n", {"text": ["body"]}, "no column 'body'"),
        ("text,label\n1,2\n", {"text": ["label"], "label": "label"}, "both"),
        ("text,label\nfine,a\nslow, cold,b\n", {}, "Line 3 .* 3 cells"),
        ('text,label\nfine,a\n"open,b\nnext,c\n', {}, "line 3 .* quote"),
        (gzip.compress(b"text,label\n" * 99, mtime=0)[:-9], {}, "damaged gzip"),
        (b"PK\x03\x04\x14\0\0\0\x08\0" + bytes(range(256)), {}, "CSV UTF-8"),
    ],
)
def test_what_cannot_be_read_gets_its_cause(read, content, columns, message):
    with pytest.raises(DataError, match=message):
        read(content, **columns)


def test_figures_count_no_answer_as_wrong():
    figures = measure([("a",), ("a",), ("a",), ("b",)], [("a",), ("b",), (), ("b",)])
    assert (figures.rows, figures.accuracy, figures.unanswered) == (4, 0.5, 1)
    assert vars(figures.per_label["a"]) == {"precision": 1, "recall": 1 / 3, "f1": 0.5, "rows": 3}
    assert [vars(each) for each in figures.confused] == [
        {"label": "a", "predicted": "b", "rows": 1}
    ]
    assert figures.accuracy_interval == pytest.approx((0.15, 0.85), abs=0.001)
    assert figures.macro_f1 == pytest.approx((1 / 2 + 2 / 3) / 2)
