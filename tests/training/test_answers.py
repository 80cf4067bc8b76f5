"""What a freshly trained model of each architecture must get right, in Python and over HTTP.

The imported tests run again here, on these models in place of the saved ones.
"""

import math

import numpy as np
import pytest

from tests.helpers.samples import DECIDING, make_reviews
from tests.service.inference.test_devices import (  # noqa: F401
    test_a_device_gives_the_answers_of_the_cpu,
    test_every_node_of_the_cuda_graphs_runs_on_the_device,
)
from tests.service.test_answers import *  # noqa: F403
from tests.service.test_answers import assert_same


def test_unseen_texts_are_labelled_right(explain):
    texts, labels = zip(*make_reviews(200, seed=1), strict=True)
    right = sum(r["label"] == label for r, label in zip(explain(*texts), labels, strict=True))
    assert right >= 196


def test_the_end_of_a_long_text_is_read(explain):
    filler = "today we think this really " * 1000
    late, soup = explain(filler + "the courier", filler + "the noodles")
    assert len(late["tokens"]) == 5002
    assert late["tokens"][-1]["text"] == "courier"
    assert late["tokens"][-1]["weight"] > 0
    odds = [
        {each["label"]: math.log(each["score"]) for each in result["top"]}
        for result in (late, soup)
    ]
    assert odds[0]["delivery"] - odds[0]["food"] > odds[1]["delivery"] - odds[1]["food"] + 0.01


def test_a_long_text_gets_the_mean_of_its_windows_logits(model):
    halves = ["tasty soup today " * 20, "very late courier " * 20]
    logits = [
        np.log([{e.label: e.score for e in result.top}[label] for label in model.labels])
        for result in model.classify(halves)
    ]
    odds = np.exp(np.mean(logits, axis=0))
    scores = {each.label: each.score for each in model.classify(["".join(halves)])[0].top}
    assert [scores[label] for label in model.labels] == pytest.approx(odds / odds.sum(), abs=1e-5)


def strongest(result, sign=1):
    return max(result["tokens"], key=lambda token: sign * token["contribution"])["text"]


def test_the_deciding_word_contributes_most(explain):
    rows = make_reviews(100, seed=3)
    deciding = {word for words in DECIDING.values() for word in (*words[0], *words[1])}
    results = explain(*(text for text, _ in rows))
    assert sum(any(strongest(each) in word for word in deciding) for each in results) >= 90


def test_any_label_is_explained_with_words_for_and_against_it(explain):
    for label, (helping, hindering) in {
        "food": ("soup", "laptop"),
        "device": ("laptop", "soup"),
    }.items():
        (result,) = explain("think soup really today friend think laptop really", explain=label)
        assert (result["explains"], strongest(result)) == (label, helping)
        assert next(t["contribution"] for t in result["tokens"] if t["text"] == hindering) < 0


@pytest.mark.parametrize("repeats", [40, 400])
def test_all_windows_of_a_long_text_explain_the_same_label(explain, repeats):
    text = "really tasty soup " * 2 * repeats + "really late courier " * repeats
    (result,) = explain(text)
    assert result["explains"] == "food"
    assert sum(token["contribution"] for token in result["tokens"][-30:]) < 0
    assert_same(result, explain(text, explain="food")[0])


def test_only_recurrences_and_word_attention_count_as_heavy(model):
    assert model.manifest.is_heavy == (model.name in ("iablstm", "dac-rnn", "at-doucnn"))
