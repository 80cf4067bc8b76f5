"""A model that a release saved opens, whole, in every later one."""

import json
from dataclasses import asdict

import pytest

from fenlei import Classifier
from fenlei.evaluation.metrics import were_trained_on
from tests.helpers.paths import FORMAT_1

EXPECTED = json.loads((FORMAT_1 / "answers.json").read_bytes())


def assert_close(actual, expected):
    if isinstance(expected, dict | list):
        assert (
            len(actual) >= len(expected)
            if isinstance(expected, dict)
            else len(actual) == len(expected)
        )
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_close(actual[key], expected[key])
    else:
        assert actual == (
            pytest.approx(expected, abs=2e-3) if isinstance(expected, float) else expected
        )


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_a_format_1_model_gives_its_answers(name):
    model, expected = Classifier.load(FORMAT_1 / name, "cpu"), EXPECTED["models"][name]
    assert model.version == expected["version"]
    assert_close(list(map(asdict, model.attention(EXPECTED["texts"]))), expected["results"])
    assert [each.label for each in model.classify(EXPECTED["texts"])] == [
        e["label"] for e in expected["results"]
    ]
    assert were_trained_on([expected["trained_on"], "never seen"], model) == [True, False]
