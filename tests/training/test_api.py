import ast
import gc
import inspect
import re

import numpy as np
import pytest

import fenlei_training
from fenlei import Classifier
from fenlei.arguments import with_argument_names
from fenlei.errors import DataError, FenleiError
from fenlei_training.architectures import ARCHITECTURES
from tests.helpers.paths import ROOT
from tests.helpers.samples import make_reviews

QUICK = {"pretrained": "none", "epochs": 3, "vector_width": 16, "threads": 1}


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


def test_a_matrix_of_zeros_and_ones_is_refused_as_labels():
    with pytest.raises(DataError, match=r"label names.*use `TextClassifier`"):
        fenlei_training.train(["a", "b"], np.eye(2))


@pytest.mark.parametrize(
    ("labels", "arguments", "message"),
    [
        (
            ["a", "a,b"],
            {},
            "add `label_separator=','`; if it is one label, add `single_label=True`",
        ),
        (["a", "b"], {"arch": "bert"}, "`arch='bert'` is not one of"),
        (
            ["a", "--dev"],
            {"recall": {"it's --out": 0.9}},
            """names "it's --out". Use one of: '--dev'""",
        ),
        (["a", "a"], {}, "or check `labels`."),
    ],
)
def test_errors_name_arguments_and_leave_the_users_text_alone(labels, arguments, message):
    with pytest.raises(FenleiError, match=re.escape(message)):
        fenlei_training.train(["soup", "late"], labels, **arguments)


def test_warnings_name_arguments_and_files_are_arguments(caplog, tmp_path):
    (tmp_path / "stop.txt").write_text("we\n", "utf-8")
    rows = zip(*make_reviews(40), strict=True)
    model = fenlei_training.train(*rows, stop_words=tmp_path / "stop.txt", **QUICK)
    assert model.manifest.tokenizer.stop_words == ["we"]
    assert "Add rows, or give `dev`" in caplog.text and "--" not in caplog.text


def test_every_option_that_training_can_mention_is_an_argument():
    known = {*inspect.signature(fenlei_training.train).parameters, "evaluate"}
    known |= {name for each in ARCHITECTURES.values() for name in each.settings.model_fields}
    for path in (ROOT / "training/fenlei_training").rglob("*.py"):
        if {"cli", "analysis"}.isdisjoint(path.relative_to(ROOT).parts):
            strings = (
                getattr(node, "value", None) for node in ast.walk(ast.parse(path.read_bytes()))
            )
            text = " ".join(each for each in strings if isinstance(each, str))
            options = " ".join(re.findall(r"--[a-z][a-z-]+", re.sub(r"`.*?`", "", text)))
            assert set(re.findall(r"`(\w+)", with_argument_names(options))) <= known, path
