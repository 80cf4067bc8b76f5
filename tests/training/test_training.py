import logging

import pytest

from fenlei import Classifier
from fenlei_training.config import choose_settings
from fenlei_training.data.dataset import Resources, prepare_dataset
from fenlei_training.pipeline import Plan, train_model
from fenlei_training.settings import TextSettings
from tests.helpers.samples import labelled, make_reviews


def train(rows, out, architecture="mwmpcnn", seed=0, **settings):
    chosen = choose_settings(architecture, **{"vector_width": 32, "epochs": 4} | settings)
    figures = train_model(
        Plan(architecture, chosen, Resources(), seed, "cpu", 1), out, labelled(rows)
    )
    return Classifier.load(out, "cpu"), figures


def test_the_same_seed_gives_the_same_model(tmp_path):
    versions = [
        train(make_reviews(400), tmp_path / str(run), seed=seed, epochs=1)[0].version
        for run, seed in enumerate([1, 1, 2])
    ]
    assert versions[0] == versions[1] != versions[2]


def test_scores_stay_with_labels_as_typed_in_a_sorted_file(tmp_path):
    names = {"food": "10", "delivery": "2", "device": "007"}
    rows = sorted(
        ((text, names[label]) for text, label in make_reviews(500)), key=lambda row: row[1]
    )
    model, figures = train(rows[::-1], tmp_path)
    assert [each.label for each in model.classify(["soup", "courier", "laptop"])] == [
        "10",
        "2",
        "007",
    ]
    assert figures["dev"].accuracy > 0.95


def test_twenty_rows_with_a_class_of_one_and_an_empty_text(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    rows = [*make_reviews(18), ("\u200b ", "food"), ("refund my money", "refund")]
    model, figures = train(rows, tmp_path, epochs=None)
    assert figures == {}
    assert "Scores are not calibrated" in caplog.text
    assert "Skipped 1 row(s) with no text, at line 20" in caplog.text
    assert model.classify(["refund my money"])[0].label == "refund"


def test_contact_details_do_not_enter_the_model(tmp_path):
    secrets = ["13800138000", "wang.wei@example.com", "https://example.com/reset?key=sesame"]
    rows = [
        (f"{text}{' ' * text.isascii()}{secrets[at % 3]}", label)
        for at, (text, label) in enumerate(make_reviews(60))
    ]
    train(rows, tmp_path, epochs=1)
    for path in tmp_path.iterdir():
        assert not any(part in path.read_bytes() for part in (b"13800138000", b"wang", b"sesame"))


def test_long_texts_are_trained_on_whole(tmp_path):
    rows = [("we think this " * 20 + text, label) for text, label in make_reviews(150)]
    model, _ = train(rows, tmp_path, window=16, epochs=8)
    results = model.classify(
        ["we think this " * 20 + word for word in ("soup", "courier", "laptop")]
    )
    assert [each.label for each in results] == ["food", "delivery", "device"]


def test_a_text_is_on_one_side_of_the_split_and_stays_there():
    def sides(rows):
        split = prepare_dataset(labelled(rows), None, Resources(), TextSettings())
        return [{each.text.lower() for each in side} for side in (split.train, split.validation)]

    rows = make_reviews(1000)
    train_texts, dev_texts = sides(rows + [(text.upper(), label) for text, label in rows])
    assert not train_texts & dev_texts
    assert len(dev_texts) / len(train_texts | dev_texts) == pytest.approx(0.1, abs=0.03)
    later_train, later_dev = sides(make_reviews(1000, seed=9) + rows[::-1])
    assert train_texts <= later_train and dev_texts <= later_dev


def test_every_label_is_trained_on():
    rows = make_reviews(1000) + [(f"rare text {n}", f"rare {n}") for n in range(60)]
    train_rows = prepare_dataset(labelled(rows), None, Resources(), TextSettings()).train
    assert {label for each in train_rows for label in each.labels} == {label for _, label in rows}
