"""The report and `evaluate --against`, on models trained for the purpose."""

import json

import pytest

import fenlei_training
from fenlei.errors import DataError, SettingError
from tests.helpers.browsers import texts_of
from tests.helpers.samples import make_reviews, write_reviews, write_rows

QUICK = {"pretrained": "none", "epochs": 3, "vector_width": 16, "threads": 1}
SCRIPT = "<script>document.title='ran'</script>"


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
