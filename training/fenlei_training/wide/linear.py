"""Three linear classifiers that err differently, each as weights for ids and for pairs."""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from fenlei.engine import Floats
from fenlei_training.wide.features import Bags, Features, Matrix

_SVM_C = 0.5
_BAYES_SMOOTHING = 0.04
_VECTORS_C = 10


class Linear(NamedTuple):
    ids: Floats  # [ids, labels]
    pairs: Floats  # [pairs, labels], or [1, labels] of zeros
    bias: Floats

    def logits(self, bags: Bags) -> Floats:
        of_pairs = bags.pairs @ self.pairs if self.pairs.any() else 0
        logits: Floats = bags.ids @ self.ids + of_pairs + self.bias
        return logits


def fit_linears(
    features: Features, texts: list[list[int]], labels: list[int], vectors: Floats, seed: int
) -> dict[str, Linear]:
    bags = features.count(texts)
    expanded = features.expand(bags)
    odds = _log_odds(expanded, labels)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        weights, bias = _fit_svm(expanded, labels, odds, seed)
        of_vectors = _fit_vectors(bags, labels, vectors * features.id_scales[:, None])
    return {
        "svm": Linear(*features.fold(weights), bias),
        "bayes": Linear(*features.fold(odds), 0 * bias),
        "vectors": of_vectors,
    }


def _log_odds(expanded: Matrix, labels: list[int]) -> Floats:
    """Naive Bayes, smoothed by each label's size so that a rare feature favours none."""
    members = Matrix((np.ones(len(labels), np.float32), (labels, range(len(labels)))))
    sums = (members @ expanded).toarray().T
    odds: Floats = np.log(sums * (sums.sum() / len(sums.T) / sums.sum(0)) + _BAYES_SMOOTHING)
    odds -= odds.mean(1, keepdims=True)
    return odds


def _fit_svm(expanded: Matrix, labels: list[int], odds: Floats, seed: int) -> tuple[Floats, Floats]:
    """On features scaled by how much they tell labels apart, after Wang and Manning (2012)."""
    scales = np.sqrt(odds.max(1) + 1e-3)
    squares = expanded.power(2).sum(0)
    scales *= np.sqrt(squares.sum() / (squares @ scales**2))
    svm = LinearSVC(C=_SVM_C, dual=True, tol=0.1, random_state=seed)
    weights, bias = one_row_a_label(svm.fit(Matrix(expanded * scales), labels))
    return weights * scales[:, None], bias


def _fit_vectors(bags: Bags, labels: list[int], vectors: Floats) -> Linear:
    """On each text's mean word vector, which reaches words that training never saw."""
    means = bags.ids @ vectors
    scale = 1 / np.linalg.norm(means, axis=1).mean()
    regression = LogisticRegression(C=_VECTORS_C, max_iter=60).fit(means * scale, labels)
    weights, bias = one_row_a_label(regression)
    return Linear(vectors @ (weights * scale), 0 * bias[None], bias)


def one_row_a_label(model: LinearSVC | LogisticRegression) -> tuple[Floats, Floats]:
    """Weights [features, labels] and biases. With two labels, scikit-learn has only one margin."""
    weights, bias = model.coef_.T.astype(np.float32), model.intercept_.astype(np.float32)
    if len(bias) == 1:
        return np.hstack([-weights, weights]) / 2, np.hstack([-bias, bias]) / 2
    return weights, bias
