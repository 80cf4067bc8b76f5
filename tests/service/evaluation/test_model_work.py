"""The work around a model: compare, audit, the report, --against and notebooks."""

import csv
import gc
import io
import json
import random

import numpy as np
import pytest

import fenlei_training
from fenlei import Classifier
from fenlei.errors import DataError, SettingError
from tests.helpers.browsers import texts_of
from tests.helpers.samples import make_reviews, write_reviews, write_rows

QUICK = {"pretrained": "none", "epochs": 3, "vector_width": 16, "threads": 1}
SCRIPT = "<script>document.title='ran'</script>"


def test_compare_ranks_and_keeps_the_winner(fenlei, reviews, quick_config, tmp_path):
    options = (
        "--arch",
        "blend",
        "--arch",
        "textcnn",
        "--pretrained",
        "none",
        "--config",
        quick_config,
    )
    _, _, *lines = fenlei("compare", reviews, *options, "--out", tmp_path / "best").splitlines()
    names, accuracies = zip(
        *((line[:16].strip(), float(line[16:24])) for line in lines), strict=True
    )
    assert set(names) == {"blend", "textcnn", "linear baseline"}
    assert list(accuracies) == sorted(accuracies, reverse=True) and accuracies[0] > 95
    kept = Classifier.load(tmp_path / "best", "cpu").manifest.architecture
    assert kept == next(name for name in names if name != "linear baseline")


def test_audit_ranks_changed_labels_first_and_finds_conflicts_and_overlap(fenlei, tmp_path):
    rows = list(dict(make_reviews(700)).items())
    changed = random.Random(0).sample(range(len(rows)), 25)
    for at in changed:
        rows[at] = (rows[at][0], {"food": "device", "device": "delivery"}.get(rows[at][1], "food"))
    rows += [("=Soup is tasty", "food"), ("=SOUP  is tasty", "device"), ("one of a kind", "lonely")]
    test = write_rows(tmp_path / "test.tsv", [("=soup is tasty", "food")])
    sheet = list(
        csv.DictReader(
            io.StringIO(fenlei("audit", write_rows(tmp_path / "a.tsv", rows), "--test", test))
        )
    )
    assert len({int(row["line"]) - 2 for row in sheet[:26]} & {*changed}) >= 24
    by_text = {row["text"]: row for row in sheet}
    first = by_text["'=Soup is tasty"]
    assert first["problem"] == "conflicting duplicate; also in test"
    assert first["same_as"] == f"line {len(rows)}, test line 2"
    assert (by_text["'=SOUP  is tasty"]["suggested"], "one of a kind" in by_text) == ("food", False)


def test_the_report_shows_texts_and_labels_as_text(fenlei, browser, quick_config, tmp_path):
    rows = [(text, SCRIPT if label == "food" else label) for text, label in make_reviews(400)]
    hostile = f"{SCRIPT} <img src=x onerror=document.title='ran'> tasty soup 😀"
    data, test = (
        write_rows(tmp_path / "a.tsv", rows),
        write_rows(
            tmp_path / "b.tsv",
            [(hostile, "device"), ("a courier, late again", "delivery"), *rows[:9]],
        ),
    )
    options = (
        "--test",
        test,
        "--pretrained",
        "none",
        "--config",
        quick_config,
        "--out",
        tmp_path / "m",
    )
    with pytest.raises(DataError, match="quotes your texts"):
        fenlei(
            "train",
            data,
            *options[:-1],
            (tmp_path / "e").mkdir() or tmp_path / "e",
            "--report",
            tmp_path / "e/r.html",
        )
    fenlei("train", data, *options, "--report", tmp_path / "r.html")
    browser.get((tmp_path / "r.html").as_uri())
    assert (browser.title, texts_of(browser, "script, img, link")) == ("m: fenlei report", [])
    assert {SCRIPT, hostile} <= set(texts_of(browser, "td"))
    assert "soup" in texts_of(browser, "mark") and len(texts_of(browser, "svg")) == 3
    assert SCRIPT in texts_of(browser, ".matrix th")
    assert "on 2 rows; left out 9 that were trained on" in texts_of(browser, ".headline")[0]
    assert any(
        "courier" in cell or "快递" in cell for cell in texts_of(browser, "section td:last-child")
    )


def test_against_leaves_out_what_either_model_trained_on_and_gates(fenlei, tmp_path):
    rows = list(dict(make_reviews(1500)).items())
    good, confused, fresh = rows[:400], rows[400:800], rows[800:]
    confused = [
        (text, "food" if "laptop" in text or "电脑" in text else label) for text, label in confused
    ]
    for name, own in {"good": good, "confused": confused}.items():
        fenlei_training.train(*zip(*own, strict=True), tmp_path / name, **QUICK)
    data = write_rows(tmp_path / "all.tsv", [(text.upper(), label) for text, label in rows])
    better = (
        "evaluate",
        tmp_path / "good",
        data,
        "--against",
        tmp_path / "confused",
        "--max-drop",
        0,
    )
    figures = json.loads(fenlei(*better, "--json"))
    assert (figures["rows"], figures["against"]["left_out"]) == (len(fresh), 800)
    gain = figures["against"]["differences"]["accuracy"]
    error = (gain["difference"] * (1 - gain["difference"]) / len(fresh)) ** 0.5
    assert gain["interval"] == pytest.approx(
        [gain["difference"] + z * error for z in (-1.96, 1.96)], abs=0.01
    )
    worse = ("evaluate", tmp_path / "confused", data, "--against", tmp_path / "good")
    printed = fenlei(*worse, "--max-drop", 2, status=3)
    assert "labels that got worse" in printed and "device -> food" in printed
    assert fenlei(*worse, "--max-drop", 50) == fenlei(*worse) == printed
    with pytest.raises(DataError, match="neither has seen"):
        fenlei("evaluate", tmp_path / "good", write_rows(tmp_path / "seen.tsv", good), *better[3:])
    with pytest.raises(SettingError, match="--against"):
        fenlei("evaluate", tmp_path / "good", write_reviews(tmp_path / "x.tsv", 9), "--max-drop", 1)


def test_a_notebook_trains_on_arrays_and_saves_later(tmp_path):
    texts, labels = zip(*make_reviews(300), strict=True)
    numbers = np.unique(labels, return_inverse=True)[1]
    model = fenlei_training.train(np.array([*texts, "soup"]), [*numbers, None], **QUICK)
    assert (model.labels, model.classify(["soup"])[0].label) == (["0", "1", "2"], "2")
    assert fenlei_training.evaluate(model, texts, numbers).accuracy > 0.95
    model.save(tmp_path / "kept")
    scratch, version = model.folder, model.version
    del model
    gc.collect()
    assert (scratch.exists(), Classifier.load(tmp_path / "kept", "cpu").version) == (False, version)
    with pytest.raises(DataError, match="300 texts and 2 labels"):
        fenlei_training.train(texts, ["a", "b"])
