import csv
import io
import json
import sys

import pytest

from fenlei.errors import FenleiError
from tests.helpers.samples import make_reviews, write_reviews, write_rows
from tests.helpers.servers import assert_refused, run


@pytest.fixture
def folder(models_folder):
    return models_folder / "mwmpcnn"


def test_evaluate_counts_unanswered_rows_and_new_labels_as_wrong(folder, tmp_path):
    rows = [("a soup", "food"), ("a laptop", "device"), ("!!!", "food"), ("a soup", "brand new")]
    done = run("evaluate", folder, write_rows(tmp_path / "test.tsv", rows), "--json")
    figures = json.loads(done.stdout)
    assert (figures["rows"], figures["accuracy"], figures["macro_f1"]) == (4, 0.5, 0.5)
    assert figures["per_label"]["food"] == {"precision": 0.5, "recall": 0.5, "f1": 0.5, "rows": 2}
    assert "'brand new'" in done.stderr
    assert "accuracy 50.0% on 4 rows" in run("evaluate", folder, tmp_path / "test.tsv").stdout


def test_predict_keeps_every_line_of_standard_input(folder):
    done = run("predict", folder, "-", stdin='电脑\0\n\n"soup, tasty\n', PYTHONIOENCODING="ascii")
    rows = [(row["text"], row["label"]) for row in csv.DictReader(io.StringIO(done.stdout))]
    assert rows == [("电脑\0", "device"), ("", ""), ('"soup, tasty', "food")]


def test_predict_keeps_every_column_and_makes_no_formula(folder, tmp_path):
    source = tmp_path / "in.csv"
    source.write_text("id,Text,label\n007,=cmd|soup,x\n-5,@电脑,\n", "utf-8")
    for name in ("out.csv", "out.jsonl"):
        assert run("predict", folder, source, "--out", tmp_path / name).stdout == ""
    content = (tmp_path / "out.csv").read_text("utf-8")
    assert content.startswith("\ufeffid,Text,label,predicted_label,predicted_score\n")
    rows = [row[:4] for row in csv.reader(content.splitlines()[1:])]
    assert rows == [["007", "'=cmd|soup", "x", "food"], ["-5", "'@电脑", "", "device"]]
    first = json.loads((tmp_path / "out.jsonl").read_text("utf-8").splitlines()[0])
    assert (first["Text"], first["predicted_label"]) == ("=cmd|soup", "food")


def test_predict_reads_a_file_of_one_column(folder, tmp_path):
    (source := tmp_path / "in.csv").write_text('text\nsoup, tasty\n"late,\ncourier"\n', "utf-8")
    rows = list(csv.reader(io.StringIO(run("predict", folder, source).stdout)))
    assert [row[:2] for row in rows[1:]] == [
        ["soup, tasty", "food"],
        ["late,\ncourier", "delivery"],
    ]


def test_a_failed_predict_loses_nothing(folder, tmp_path):
    source, out = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_text(content := "id,text\n" + "1,soup\n" * 5000 + "2,a,b\n", "utf-8")
    out.write_text("earlier", "utf-8")
    assert_refused(run("predict", folder, source, "--out", source), "is the input")
    assert_refused(run("predict", folder, source, "--out", out), "Line 5002")
    assert {path.read_text("utf-8") for path in tmp_path.iterdir()} == {content, "earlier"}


def test_mistakes_get_one_line(fenlei, folder, reviews, tmp_path):
    out = tmp_path / "model"
    one_class = write_rows(tmp_path / "one.tsv", [(text, "a") for text, _ in make_reviews(9)])
    for arguments, words in [
        (("train", "missing.tsv", "--out", out), ["missing.tsv", "No such file"]),
        (("train", reviews, "--out", out, "--label-column", "kind"), ["'kind'", "'label'"]),
        (("train", reviews, "--out", folder), ["--overwrite"]),
        (("train", reviews), ["--out"]),
        (("evaluate", tmp_path, reviews), ["not a model"]),
        (("predict", folder, reviews, "--text-column", "body"), ["'body'", "'text'"]),
        (("predict", folder, reviews, "--out", tmp_path / "x.pdf"), [".csv"]),
        (("predict", folder, reviews, "--out", tmp_path / "no" / "x.csv"), ["--out"]),
        (("train", reviews, "--out", "x" * 300), ["too long"]),
        (("classify",), ["--help"]),
    ]:
        assert_refused(run(*arguments), *words)
    # These show only once torch is imported, which is slow in a new process.
    for arguments, words in [
        ((reviews, "--arch", "bert"), "'bert'.*'iablstm'"),
        ((one_class, "--pretrained", "none"), "at least two"),
        ((reviews, "--recipe", "paper"), "cascade has no paper.*--arch"),
    ]:
        with pytest.raises(FenleiError, match=words):
            fenlei("train", *arguments, "--out", out)
    assert not out.exists()


def test_help_imports_nothing_heavy():
    done = run("-X", "importtime", "-m", "fenlei", "--help", program=[sys.executable])
    assert all(
        command in done.stdout
        for command in ("train", "evaluate", "predict", "serve", "compare", "audit")
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "onnxruntime", "numpy", "fastapi"}


def test_train_shows_progress_stops_early_and_prints_its_result(reviews, tmp_path):
    test = write_reviews(tmp_path / "test.tsv", 50, seed=5)
    done = run(
        "train",
        reviews,
        "--out",
        tmp_path / "model",
        "--test",
        test,
        "--device",
        "cpu",
        "--arch",
        "mwmpcnn",
        "--verbose",
    )
    assert "on device cpu" in done.stderr
    assert "Epoch 1 of at most" in done.stderr
    assert "Stopping early" in done.stderr
    dev, tested, saved = done.stdout.splitlines()
    assert dev.startswith("dev: macro-F1")
    assert tested == "test: " + run("evaluate", tmp_path / "model", test).stdout.splitlines()[0]
    assert str(tmp_path / "model") in saved
