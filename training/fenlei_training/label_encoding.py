"""Converts between scikit-learn's targets and a model's labels, which are always strings."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from fenlei.classifier import as_rows
from fenlei.errors import DataError, listed
from fenlei.evaluation.metrics import labels_of
from fenlei.results import Result
from fenlei_training.api import as_python_cell

Form = Literal["labels", "lists", "matrix"]

_LISTS = (list, tuple, set, frozenset, np.ndarray)


@dataclass
class LabelEncoding:
    form: Form
    classes: NDArray[Any]
    # The scores of a text with no known word: each class's share of the rows or, for several
    # labels, zeros.
    priors: NDArray[np.float64]
    matrix_type: DTypeLike = int

    @property
    def is_multi(self) -> bool:
        return self.form != "labels"

    @property
    def _positions(self) -> dict[str, int]:
        return {_name(each): at for at, each in enumerate(self.classes)}

    def name_of(self, label: Any) -> str:
        """Equal values have one name, so 1 and True both stand for the class 1.0."""
        return _name(next((each for each in self.classes if each == label), label))

    def to_names(self, targets: Any) -> list[Any]:
        rows, names = _read(targets)[1], dict(zip(self.classes, self._positions, strict=True))
        if self.form == "matrix":
            return [[names[each] for each in self.classes[row != 0]] for row in rows]
        if self.form == "lists":
            return [[names.get(each, _name(each)) for each in row] for row in rows]
        return [names.get(each, _name(each)) for each in rows]

    def from_results(self, results: list[Result]) -> Any:
        positions = self._positions
        chosen = [[positions[name] for name in labels_of(result)] for result in results]
        if self.form == "lists":
            return [self.classes[own].tolist() for own in chosen]
        if self.form == "matrix":
            matrix = np.zeros((len(results), len(self.classes)), self.matrix_type)
            for row, own in enumerate(chosen):
                matrix[row, own] = 1
            return matrix
        # Every text must get a class, so one that the model leaves open gets the likeliest.
        likeliest = self.scores_of(results).argmax(1)
        return self.classes[[own[0] if own else likeliest[at] for at, own in enumerate(chosen)]]

    def scores_of(self, results: list[Result]) -> NDArray[np.float64]:
        positions, scores = self._positions, np.zeros((len(results), len(self.classes)))
        for row, result in zip(scores, results, strict=True):
            row[[positions[each.label] for each in result.top]] = [e.score for e in result.top]
            if not result.top:
                row[:] = self.priors
            elif not self.is_multi:
                row /= row.sum()  # scikit-learn's metrics check the sum to more digits.
        return scores


def fit_encoding(targets: Any) -> LabelEncoding:
    form, rows = _read(targets)
    if form == "matrix":
        classes = np.asarray(getattr(targets, "columns", range(rows.shape[1])))
        _check_names(classes)
        return LabelEncoding(form, classes, np.zeros(len(classes)), rows.dtype)
    counts = Counter(rows if form == "labels" else (each for row in rows for each in row))
    _check_names(counts)
    try:
        ordered = sorted(counts)
    except TypeError:
        raise DataError("The labels in y have different types. Convert them to one.") from None
    classes = np.array(ordered, rows.dtype if isinstance(rows, np.ndarray) else None)
    shares = np.array([counts[each] for each in ordered]) / max(len(rows), 1)
    return LabelEncoding(form, classes, shares * (form == "labels"))


def _name(label: Any) -> str:
    return as_python_cell(label).strip()


def _check_names(classes: Any) -> None:
    names = Counter(map(_name, classes))
    if "" in names:
        raise DataError("y has a missing or empty label. Drop those rows, or give them a label.")
    if alike := [name for name, count in names.items() if count > 1]:
        raise DataError(f"y has several labels that read as {listed(alike)}. Merge or rename them.")


def _read(targets: Any) -> tuple[Form, Any]:
    if sparse.issparse(targets):
        targets = targets.toarray()
    if hasattr(targets, "shape"):
        rows: Any = np.asarray(targets)
        if rows.ndim == 2:
            return ("labels", rows[:, 0]) if rows.shape[1] == 1 else ("matrix", _as_flags(rows))
    else:
        rows = as_rows(targets, "y")
    are_lists = [isinstance(row, _LISTS) for row in rows]
    if not any(are_lists):
        return "labels", rows
    if not all(are_lists):
        raise DataError("y mixes labels and lists. Give every text a list, which may be empty.")
    is_regular = len(set(map(len, rows))) == 1 and len(next(iter(rows))) > 1
    if is_regular and all(each in (0, 1) for row in rows for each in row):
        return "matrix", np.array(list(map(list, rows)))
    return "lists", list(rows)


def _as_flags(matrix: NDArray[Any]) -> NDArray[Any]:
    if not ((matrix == 0) | (matrix == 1)).all():
        raise DataError(
            "A y with several columns must hold only 0 and 1. "
            "Fit one TextClassifier for each column, as MultiOutputClassifier does."
        )
    return matrix
