"""No figure is flattered by rows that the model was trained on, or by its own predictions."""

import csv
import io
import json
import random

import numpy as np
import pytest

import fenlei_training
from fenlei import Classifier
from fenlei.errors import DataError
from fenlei.evaluation.comparison import _Measurer
from fenlei.evaluation.metrics import measure
from fenlei_training.analysis.compare import without_training_rows
from tests.helpers.samples import labelled, make_reviews, write_rows

SEEN = make_reviews(600)
NEW = [("a soup for lunch", "food"), ("a broken laptop", "delivery")]


@pytest.fixture
def blend(models_folder):
    return models_folder / "blend"


def test_trained_rows_are_left_out_and_counted(fenlei, blend, tmp_path):
    rows = [(text.upper(), label) for text, label in SEEN[:50]] + NEW
    data, report = write_rows(tmp_path / "a.tsv", rows), tmp_path / "a.html"
    line = "accuracy 50.0% on 2 rows; left out 50 that were trained on"
    assert line in fenlei("evaluate", blend, data, "--report", report)
    assert line in report.read_text("utf-8")
    model = Classifier.load(blend, "cpu")
    assert line in fenlei_training.evaluate(model, *zip(*rows, strict=True)).summary()
    figures = json.loads(fenlei("evaluate", blend, data, "--json", "--label", "food"))
    assert (figures["rows"], figures["left_out"], figures["is_training_accuracy"]) == (2, 50, False)
    assert max(each["flagged"] for each in figures["by_threshold"]) <= 2


def test_the_training_file_gives_training_accuracy(fenlei, blend, tmp_path):
    data, report = write_rows(tmp_path / "a.tsv", [*SEEN, ("", "food")]), tmp_path / "a.html"
    printed = fenlei("evaluate", blend, data, "--report", report)
    for shown in (printed, report.read_text("utf-8")):
        assert "training accuracy" in shown and "no row is left" in shown
        assert "95% confidence" not in shown
    figures = json.loads(fenlei("evaluate", blend, data, "--json"))
    assert (figures["rows"], figures["is_training_accuracy"]) == (601, True)


def test_compare_leaves_out_test_rows_that_are_in_the_training_file():
    train = labelled(SEEN)
    assert without_training_rows(labelled(SEEN[:9] + NEW), train).texts == [x for x, _ in NEW]
    with pytest.raises(DataError, match="Every row of --test"):
        without_training_rows(labelled(SEEN[:9]), train)


def test_a_label_with_no_rows_stays_out_of_macro_f1():
    figures = measure([("a",)] * 4, [("a",)] * 3 + [("b",)])
    assert figures.macro_f1 == figures.per_label["a"].f1 == pytest.approx(6 / 7)


def test_the_bootstrap_agrees_with_measuring_the_drawn_rows():
    chooser = random.Random(0)
    for _ in range(100):
        truth, given = (
            [tuple(chooser.sample("abcde", chooser.randint(0, 2))) for _ in range(6)] for _ in "xy"
        )
        drawn = chooser.choices(range(6), k=6)
        figures = measure([truth[at] for at in drawn], [given[at] for at in drawn])
        assert _Measurer(truth, given)(np.bincount(drawn, minlength=6)) == pytest.approx(
            [figures.accuracy, figures.micro_f1, figures.macro_f1]
        )


@pytest.mark.parametrize(
    ("header", "prefix"),
    [
        ("review,id", ""),
        ("review,Category", "predicted_"),
        ("review,类别", "predicted_"),
        ("review,score", "predicted_"),
        ("review,predicted_label,label", "predicted_predicted_"),
    ],
)
def test_predict_names_its_columns_apart_from_the_truth(fenlei, blend, tmp_path, header, prefix):
    (source := tmp_path / "a.csv").write_text(
        f"{header}\nsoup{',x' * header.count(',')}\n", "utf-8"
    )
    names = next(csv.reader(io.StringIO(fenlei("predict", blend, source, "--explain"))))
    assert names == [*header.split(","), *(prefix + each for each in ("label", "score", "words"))]


def test_predictions_are_not_taken_for_the_truth(fenlei, blend, tmp_path):
    source, once, twice = (tmp_path / f"{name}.csv" for name in "abc")
    source.write_text("review,category\na soup,device\na laptop,food\n", "utf-8")
    fenlei("predict", blend, source, "--out", once)
    fenlei("predict", blend, once, "--out", twice)
    for path in (source, once, twice):
        assert json.loads(fenlei("evaluate", blend, path, "--json"))["accuracy"] == 0
