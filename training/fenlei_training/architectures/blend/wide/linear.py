"""Linear classifiers with complementary errors, each expressed as weights for ids and pairs."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from fenlei.inference.engine import Floats
from fenlei_training.architectures.blend.wide.features import Bags, Features, Ints, Matrix
from fenlei_training.data.tasks import MultiLabel, Positions, Task

USUAL_SVM_C = 0.5
_BAYES_SMOOTHING = 0.04
_VECTORS_C = 10
_NAMES_SCALE = 4

# Weights [features, classes] and biases.
Fit = tuple[Floats, Floats]
# Fits a single-label classifier, given each row's class and sample weight.
Fitter = Callable[[Ints, NDArray[np.float64]], Fit]


class Linear(NamedTuple):
    ids: Floats  # [ids, labels]
    pairs: Floats  # [pairs, labels], or [1, labels] of zeros
    bias: Floats

    def logits(self, bags: Bags) -> Floats:
        of_pairs = bags.pairs @ self.pairs if self.pairs.any() else 0
        logits: Floats = bags.ids @ self.ids + of_pairs + self.bias
        return logits


def fit_for_task(fit: Fitter, task: Task, rows: Sequence[Positions], width: int) -> Fit:
    """Call `fit` once or, for a multi-label task, once for each label (one versus rest)."""
    weights = task.weights.double().numpy()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        if not isinstance(task, MultiLabel):
            classes = np.array([label for (label,) in rows])
            return fit(classes, weights[classes])
        joined = np.zeros((width + 1, task.label_count), np.float32)
        for label in range(task.label_count):
            has = np.array([label in row for row in rows])
            if has.all() or not has.any():
                joined[-1, label] = 1 if has.any() else -1
            else:
                no, yes = np.vstack(fit(has.astype(np.int64), np.where(has, weights[label], 1))).T
                joined[:, label] = yes - no
    return joined[:-1], joined[-1]


def one_row_a_label(model: LinearSVC | LogisticRegression) -> Fit:
    """Return weights for every label. For two labels, scikit-learn stores only one set."""
    weights, bias = model.coef_.T.astype(np.float32), model.intercept_.astype(np.float32)
    if len(bias) == 1:
        return np.hstack([-weights, weights]) / 2, np.hstack([-bias, bias]) / 2
    return weights, bias


class Linears:
    """Fits each kind of linear classifier on the same rows."""

    def __init__(
        self, features: Features, texts: list[list[int]], labels: Sequence[Positions], task: Task
    ) -> None:
        self.features = features
        self._labels, self._task = labels, task
        self._bags = features.count(texts)
        self._expanded = features.expand(self._bags)
        self._squares = self._expanded.power(2).sum(0)

    def bayes(self) -> Linear:
        def fit(classes: Ints, _: object) -> Fit:
            odds = self._log_odds(classes)
            return odds, 0 * odds[0]

        return self._on_features(fit)

    def svm(self, cost: float, seed: int) -> Linear:
        """Fit an NB-SVM (Wang and Manning, 2012): features are scaled by naive Bayes log-odds."""

        def fit(classes: Ints, weights: NDArray[np.float64]) -> Fit:
            scales = np.sqrt(self._log_odds(classes).max(1) + 1e-3)
            scales *= np.sqrt(self._squares.sum() / (self._squares @ scales**2))
            scaled = self._expanded.copy()
            scaled.data *= scales[scaled.indices]
            svm = LinearSVC(C=cost, dual=True, tol=0.1, random_state=seed)
            found, bias = one_row_a_label(svm.fit(scaled, classes, weights))
            return found * scales[:, None], bias

        return self._on_features(fit)

    def on_vectors(self, vectors: Floats) -> Linear:
        """Fit a logistic regression on mean word vectors, which generalizes to unseen words."""
        vectors, means = self._mean_vectors(vectors)

        def fit(classes: Ints, weights: NDArray[np.float64]) -> Fit:
            regression = LogisticRegression(alpha=1 / _VECTORS_C, max_iter=60)
            return one_row_a_label(regression.fit(means, classes, weights))

        weights, bias = fit_for_task(fit, self._task, self._labels, means.shape[1])
        return Linear(vectors @ weights, 0 * bias[None], bias)

    def on_names(self, vectors: Floats, names: dict[int, list[int]]) -> Linear:
        """Score a text by its similarity to each label's name. This is zero-shot."""
        named = np.array([vectors[ids].mean(0) for ids in names.values()])
        named -= named.mean(0)
        named /= np.linalg.norm(named, axis=1, keepdims=True) + 1e-9
        weights = np.zeros((vectors.shape[1], self._task.label_count), np.float32)
        weights[:, list(names)] = _NAMES_SCALE * named.T
        vectors, means = self._mean_vectors(vectors)
        return Linear(vectors @ weights, 0 * weights[:1], -means.mean(0) @ weights)

    def _mean_vectors(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Return the vectors and each text's mean vector, scaled so that means have norm near 1."""
        vectors = vectors * self.features.id_scales[:, None]
        means = self._bags.ids @ vectors
        scale = 1 / np.linalg.norm(means, axis=1).mean()
        return vectors * scale, means * scale

    def _on_features(self, fit: Fitter) -> Linear:
        weights, bias = fit_for_task(fit, self._task, self._labels, self._expanded.shape[1])
        return Linear(*self.features.per_id_and_pair(weights), bias)

    def _log_odds(self, classes: Ints) -> Floats:
        """Return naive Bayes log-odds, scaled by class size so a rare feature favours no class."""
        members = Matrix((np.ones(len(classes), np.float32), (classes, range(len(classes)))))
        sums = (members @ self._expanded).toarray().T
        odds: Floats = np.log(sums * (sums.sum() / len(sums.T) / sums.sum(0)) + _BAYES_SMOOTHING)
        odds -= odds.mean(1, keepdims=True)
        return odds
