"""A model that a release saved opens, whole, in every later one."""

import json
from dataclasses import asdict

import pytest

from fenlei import Classifier
from fenlei.evaluation.metrics import were_trained_on
from tests.helpers.paths import ROOT

SAVED = [
    pytest.param(path.parent / name, answers["texts"], expected, id=f"{path.parent.name}/{name}")
    for path in sorted(ROOT.glob("tests/format_*/answers.json"))
    for answers in [json.loads(path.read_bytes())]
    for name, expected in answers["models"].items()
]


def assert_close(actual, expected, tolerance):
    if isinstance(expected, dict):
        for key in expected:
            assert_close(actual[key], expected[key], tolerance)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair, tolerance)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, abs=tolerance)
    else:
        assert actual == expected


@pytest.mark.parametrize(("folder", "texts", "expected"), SAVED)
def test_a_saved_model_gives_its_answers(folder, texts, expected):
    model = Classifier.load(folder, "cpu")
    assert model.version == expected["version"]
    # Int8 magnifies the last bits in which two kinds of CPU differ.
    tolerance = 0.05 if model.has_transformer else 2e-3
    assert_close(list(map(asdict, model.attention(texts))), expected["results"], tolerance)
    labels = [each["label"] for each in expected["results"]]
    assert [each.label for each in model.classify(texts)] == labels
    assert were_trained_on([expected["trained_on"], "never seen"], model) == [True, False]
