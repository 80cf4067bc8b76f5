import gc

import numpy as np
import pytest

import fenlei_training
from fenlei import Classifier
from fenlei.errors import DataError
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
    with pytest.raises(DataError, match="label names"):
        fenlei_training.train(["a", "b"], np.eye(2))
