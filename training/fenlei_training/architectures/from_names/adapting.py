"""Fits a linear classifier to sentence vectors, most of which have no label.

It starts from each label's name. Each round then gives the rows soft labels and fits a linear
discriminant to them (expectation-maximization), corrected by a regression on the labelled rows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from fenlei.inference.engine import Floats

_ROUNDS = 6
_SHARPNESS = 2
_LABELLED_WEIGHT, _FIRST_LABELLED_WEIGHT = 2, 10
# The covariance is shrunk by this many times its mean variance.
_SHRINKAGE = 5
# The spread of the discriminant's logits, where the names' is 1. It is half of that with this many
# rows a label, since a small pool would only repeat the names' mistakes.
_DISCRIMINANT_SPREAD, _ROWS_FOR_HALF = 4.5, 4
# With this many labelled rows a label, the names count for half.
_LABELLED_ROWS_FOR_HALF = 15
# In the prior, every label has at least this much of an equal share.
_EQUAL_SHARE = 0.3
_REGRESSION_C, _REGRESSION_STEPS, _REGRESSION_SCALE = 3, 8, 0.6


class Head(NamedTuple):
    """For vectors from which their mean has been subtracted."""

    weights: Floats  # [width, labels]
    bias: Floats
    # Each label's mean vector, as [labels, width].
    means: Floats

    def logits(self, centred: Floats) -> Floats:
        return np.asarray(centred @ self.weights + self.bias)


def unit_length(vectors: Floats) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9))


class Adapter:
    def __init__(self, vectors: Floats, names: Floats) -> None:
        """The texts' vectors and the names' have unit length. The names count as rows too."""
        self._names = names
        rows = np.vstack([vectors, names])
        self.centre = rows.mean(0)
        self.centred = rows - self.centre
        self._covariance = self.centred.T @ self.centred / len(rows)
        directions = unit_length(names - names.mean(0))
        self._name_weights = directions.T / _spread(self.centred @ directions.T)
        # The labels' shares are estimated once, by the nearest name. If each round did that, a
        # small label would grow into a large one's texts.
        counts = np.bincount((rows @ names.T).argmax(1), minlength=len(names))
        self._prior = np.log(counts + _EQUAL_SHARE * counts.mean(), dtype=np.float32)
        self._name_bias = self.centre @ self._name_weights

    def fit(self, labelled: NDArray[np.intp], labels: NDArray[np.intp]) -> Head:
        """`labelled` are the positions of the rows whose `labels` are known."""
        count = len(self._names)
        trust = _LABELLED_ROWS_FOR_HALF / (_LABELLED_ROWS_FOR_HALF + len(labelled) / count)
        head = Head(self._name_weights, self._name_bias, self._names)
        targets = np.eye(count, dtype=np.float32)[labels]
        correction = np.zeros((self.centred.shape[1] + 1, count), np.float32)
        for number in range(_ROUNDS):
            soft = softmax(_SHARPNESS * head.logits(self.centred), 1)
            soft[-count:] = np.eye(count)
            soft[labelled] = targets * (_LABELLED_WEIGHT if number else _FIRST_LABELLED_WEIGHT)
            own = self._discriminant(soft)
            head = own._replace(
                weights=own.weights + trust * self._name_weights,
                bias=own.bias + trust * (self._name_bias + self._prior),
            )
            if len(labelled):
                head, correction = _correct(head, self.centred[labelled], targets, correction)
        return head

    def _discriminant(self, soft: Floats) -> Head:
        means = soft.T @ self.centred / soft.sum(0)[:, None]
        shares = (soft / soft.sum(1, keepdims=True)).mean(0)
        within = self._covariance - (means.T * shares) @ means
        ridge = np.full(len(within), _SHRINKAGE * self._covariance.diagonal().mean() + 1e-9)
        weights = np.linalg.solve(within + np.diag(ridge), means.T).astype(np.float32)
        rows_a_label = len(soft) / len(means)
        spread = _DISCRIMINANT_SPREAD * rows_a_label / (rows_a_label + _ROWS_FOR_HALF)
        weights *= spread / _spread(self.centred @ weights)
        return Head(weights, -(means * weights.T).sum(1) / 2, means)


def _spread(logits: Floats) -> float:
    return float((logits - logits.mean(1, keepdims=True)).std()) + 1e-9


def _correct(head: Head, rows: Floats, targets: Floats, start: Floats) -> tuple[Head, Floats]:
    """Add a regularized logistic regression. Return its parameters too, for the next round."""
    offsets, root_c = _REGRESSION_SCALE * head.logits(rows), _REGRESSION_C**0.5
    inputs = np.hstack([rows * root_c, np.ones((len(rows), 1), np.float32)])

    def loss_and_gradient(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        values = flat.reshape(start.shape).astype(np.float32)
        logs = log_softmax(offsets + inputs @ values, 1)
        gradient = inputs.T @ (np.exp(logs) - targets) + values
        return (values**2).sum() / 2 - (logs * targets).sum(), gradient.ravel().astype(np.float64)

    options = {"maxiter": _REGRESSION_STEPS, "maxcor": 4}
    best = minimize(loss_and_gradient, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    found = best.x.reshape(start.shape).astype(np.float32)
    weights, bias = found[:-1] * root_c / _REGRESSION_SCALE, found[-1] / _REGRESSION_SCALE
    return Head(head.weights + weights, head.bias + bias, head.means), found
