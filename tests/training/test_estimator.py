"""`TextClassifier` under scikit-learn's own tools, with really trained models."""

import gc
import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer

from fenlei.errors import DataError, SettingError
from fenlei.results import LabelScore, MultiResult, Result
from fenlei_training import TextClassifier
from fenlei_training.label_encoding import fit_encoding
from tests.helpers.samples import make_reviews, make_tickets

QUICK = {"pretrained": "none", "epochs": 2, "vector_width": 16, "vector_epochs": 1, "threads": 1}
TEXTS, LABELS = map(list, zip(*make_reviews(240), strict=True))


def test_numbers_keep_their_order_and_type_through_a_pickle():
    # As strings, 10 sorts before 2.
    numbers = np.array([{"food": 10, "delivery": 2, "device": -1}[x] for x in LABELS], np.int8)
    fitted = TextClassifier(recall={2.0: 0.5}, **QUICK).fit(TEXTS, numbers)
    assert "2" in fitted.model_.manifest.recall_targets
    texts = ["soup", "courier", "laptop", "ᚠᚢ", None]
    scores, stored = fitted.predict_proba(texts), pickle.dumps(fitted)
    del fitted
    gc.collect()
    restored = pickle.loads(stored)
    predicted, commonest = restored.predict(texts), np.bincount(numbers + 1).argmax() - 1
    assert (predicted.dtype, predicted.tolist()) == (np.int8, [10, 2, -1, commonest, commonest])
    assert restored.classes_[scores.argmax(1)].tolist() == predicted.tolist()
    assert np.array_equal(restored.predict_proba(texts), scores)
    assert log_loss(predicted, scores) < 1 and restored.predict([]).shape == (0,)


def test_a_pipeline_is_cloned_and_cross_validated():
    table = np.array([[number, text] for number, text in enumerate(TEXTS)], object)
    texts = ColumnTransformer([("text", "passthrough", [1])])
    pipeline = make_pipeline(texts, TextClassifier(**QUICK)).set_params(textclassifier__filters=8)
    assert is_classifier(pipeline) and min(cross_val_score(pipeline, table, LABELS, cv=2)) > 0.9
    copy = clone(pipeline[-1])
    assert copy.get_params().items() >= {"filters": 8, **QUICK}.items()
    with pytest.raises(NotFittedError):
        copy.predict(["soup"])
    with pytest.raises(SettingError, match="Did you mean 'epochs'"):
        copy.set_params(epoch=3).fit(TEXTS, LABELS)


def test_a_matrix_gives_a_matrix():
    texts, labels = zip(*make_tickets(400), strict=True)
    matrix = MultiLabelBinarizer(sparse_output=True).fit_transform(labels)
    fitted = TextClassifier(**QUICK).fit(texts, matrix)
    texts = ["we think soup courier", "ᚠᚢ"]
    assert fitted.predict(texts).tolist() == [[1, 0, 1], [0, 0, 0]]
    assert fitted.predict_proba(texts).round().tolist() == [[1, 0, 1], [0, 0, 0]]


@pytest.mark.parametrize(
    "targets",
    [
        [True, False],
        [1.5, 1.0],
        ["a,b", " 007"],
        np.array(["b", "a"], object),
        [[2, 10], [], [2]],
        [[0, 1], [1, 1]],
        np.eye(3, dtype=bool),
        sparse.csr_array(np.eye(2)),
    ],
)
def test_targets_come_back_as_they_were_given(targets):
    encoding = fit_encoding(targets)
    results = [
        MultiResult(None, 1, None, [], own)
        if encoding.is_multi
        else Result(own, 1, None, [LabelScore(own, 1)])
        for own in encoding.to_names(targets)
    ]
    given = targets.toarray() if sparse.issparse(targets) else targets
    returned = encoding.from_results(results)
    as_lists = (each.tolist() if hasattr(each, "tolist") else each for each in (given, returned))
    assert len(set(map(repr, as_lists))) == 1


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (["a", None], "missing"),
        (np.array([1, np.nan]), "missing"),
        (["a", " a"], "read as 'a'"),
        (["a", 1], "different types"),
        (["a", ["b"]], "mixes"),
        (np.array([[0, 2], [1, 0]]), "only 0 and 1"),
    ],
)
def test_unclear_targets_are_refused(targets, message):
    with pytest.raises(DataError, match=message):
        TextClassifier().fit(["soup", "late"], targets)
