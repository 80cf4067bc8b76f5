import json

import numpy as np
import pytest

import fenlei_training
from fenlei import Classifier
from fenlei.errors import SettingError
from fenlei.evaluation.metrics import measure
from fenlei_training.analysis.baseline import Baseline
from fenlei_training.data.tasks import Task
from fenlei_training.fitting.thresholds import choose_thresholds
from tests.helpers.samples import labelled, make_comments, make_reviews, write_rows

TEST = list(zip(*make_comments(3000, seed=1), strict=True))


@pytest.mark.parametrize(("arch", "own"), [("blend", {"pretrained": "none"}), ("textcnn", {})])
def test_a_label_that_never_scores_highest_is_found_by_default(arch, own):
    rows = make_comments(4000)
    model = fenlei_training.train(
        *zip(*rows, strict=True), arch=arch, epochs=4, vector_width=16, threads=1, **own
    )
    figures = fenlei_training.evaluate(model, *TEST)
    svm = measure(
        list(zip(TEST[1], strict=True)), Baseline(labelled(rows), "balanced").predict(list(TEST[0]))
    )
    assert figures.per_label["abuse"].f1 >= svm.per_label["abuse"].f1 - 0.05
    assert figures.per_label["abuse"].recall > 0.6
    assert figures.summary().startswith("macro-F1")
    scores = [e.score for r in model.classify(TEST[0]) for e in r.top if e.label == "abuse"]
    assert np.mean(scores) == pytest.approx(0.02, abs=0.012)


def test_a_recall_is_stored_priced_and_met(fenlei, quick_config, tmp_path):
    options = (
        "--pretrained",
        "none",
        "--config",
        quick_config,
        "--overwrite",
        "--out",
        tmp_path / "m",
    )
    data, dev = (write_rows(tmp_path / f"{n}.tsv", make_comments(n, n)) for n in (1500, 2000))
    assert "too few such rows" in fenlei("train", data, "--recall", "abuse=0.9", *options)
    assert "costs a precision of" in fenlei(
        "train", data, "--dev", dev, "--recall", "abuse=0.9", *options
    )
    figures = json.loads(fenlei("evaluate", tmp_path / "m", dev, "--label", "abuse", "--json"))
    (stored,) = [each for each in figures["by_threshold"] if each["is_stored"]]
    assert stored["recall"] == figures["per_label"]["abuse"]["recall"] >= 0.9
    assert stored["precision"] == figures["per_label"]["abuse"]["precision"]
    assert "(stored)" in fenlei("evaluate", tmp_path / "m", dev, "--label", "abuse")
    for value, message in {
        "abuse": "abuse=0.9",
        "abuse=90": "between 0 and 1",
        "spam=0.9": "'fine'",
    }.items():
        with pytest.raises(SettingError, match=message):
            fenlei("train", data, "--recall", value, *options)


def test_a_recall_holds_on_new_rows_on_average():
    random, task, recalls = np.random.default_rng(0), Task([(0,), (1,)], 2), []
    for _ in range(300):
        scores = np.repeat(random.random((20, 1), np.float32), 2, axis=1)
        threshold = choose_thresholds(task, ["a", "b"], scores, np.ones((20, 2)), {"a": 0.9})["a"]
        recalls.append(1 - threshold)
    assert 0.9 <= np.mean(recalls) < 0.93


def test_a_request_gives_its_own_thresholds(model, server):
    (plain,), (low,), (high,) = (
        model.attention(["soup"], thresholds=each) for each in (None, {"device": 0}, {"food": 1})
    )
    assert (plain.label, low.label, low.explains, low.top) == (
        "food",
        "device",
        "device",
        plain.top,
    )
    assert low.score == pytest.approx(
        next(e.score for e in plain.top if e.label == "device"), abs=1e-6
    )
    assert (high.label, low.tokens) == (
        plain.top[1].label,
        model.attention(["soup"], explain="device")[0].tokens,
    )
    reply = server.ask(
        "/classify", text="soup", model=model.name, thresholds=dict.fromkeys(model.labels, 1)
    )
    assert (reply["label"], reply["reason"]) == (None, "low_score")


def test_labels_of_like_size_get_no_threshold(models_folder):
    assert Classifier.load(models_folder / "blend", "cpu").manifest.thresholds == {}
    assert not Task([(label == "food",) for _, label in make_reviews(99)], 2).tuned.any()
