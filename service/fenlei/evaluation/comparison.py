"""Compares a new model with an old one, on the same rows."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fenlei.classifier import Classifier
from fenlei.evaluation.metrics import (
    Figures,
    are_right,
    classify_labelled,
    f1_scores,
    labels_of,
    measure,
)
from fenlei.results import Result
from fenlei.tables.labelled import Labelled, LabelSet

_RESAMPLES = 1000
_EXAMPLES = 5
_MEASURES = ("accuracy", "micro_f1", "macro_f1")


@dataclass
class Difference:
    """The new model's figure minus the old model's, with a 95% interval."""

    old: float
    new: float
    difference: float
    interval: tuple[float, float]


@dataclass
class WorseLabel:
    label: str
    old_f1: float
    new_f1: float
    rows: int


@dataclass
class RecallChange:
    """`lost` rows were found by the old model alone, and `gained` by the new one alone."""

    label: str
    rows: int
    old: float
    new: float
    lost: int
    gained: int
    # The probability of losing this many or more if the models were equally good.
    p_value: float


@dataclass
class Change:
    line: int
    text: str
    labels: LabelSet
    old: LabelSet
    new: LabelSet


@dataclass
class Comparison:
    left_out: int
    differences: dict[str, Difference]
    gated: list[str]  # --max-drop applies to these measures.
    recalls: list[RecallChange]  # These are the labels with a recall target in either model.
    worse_labels: list[WorseLabel]
    broken: int
    fixed: int
    broken_examples: list[Change]
    fixed_examples: list[Change]

    @property
    def drop(self) -> float:
        """Return the largest drop among the gated measures, in percentage points."""
        return -100 * min(self.differences[name].difference for name in self.gated)


def compare_models(
    new: Classifier, old: Classifier, rows: Labelled, new_results: list[Result], left_out: int
) -> Comparison:
    truth = rows.label_sets
    before = list(map(labels_of, classify_labelled(old, rows.texts, truth)))
    after = list(map(labels_of, new_results))
    was, now = measure(truth, before), measure(truth, after)
    intervals = _paired_intervals(Counter(zip(truth, before, after, strict=True)))
    changes: dict[bool, list[Change]] = {False: [], True: []}
    for at, (was_right, is_right) in enumerate(
        zip(are_right(truth, before), are_right(truth, after), strict=True)
    ):
        if was_right != is_right:
            changes[is_right].append(
                Change(rows.lines[at], rows.texts[at], truth[at], before[at], after[at])
            )
    targeted = labels_with_recall_targets(new, old)
    # A missed row of such a label is the example that matters most.
    changes[False].sort(key=lambda row: not (set(row.labels) - set(row.new)).intersection(targeted))
    values = {name: (getattr(was, name), getattr(now, name)) for name in _MEASURES}
    # Accuracy would hide the loss of a rare label.
    has_thresholds = bool(new.manifest.thresholds or old.manifest.thresholds)
    return Comparison(
        left_out,
        {name: Difference(a, b, b - a, intervals[name]) for name, (a, b) in values.items()},
        ["micro_f1" if rows.is_multi else "accuracy", *["macro_f1"] * has_thresholds],
        [_recall_change(label, truth, before, after) for label in targeted],
        _worse_labels(was, now),
        len(changes[False]),
        len(changes[True]),
        changes[False][:_EXAMPLES],
        changes[True][:_EXAMPLES],
    )


def labels_with_recall_targets(new: Classifier, old: Classifier) -> list[str]:
    return sorted({*new.manifest.recall_targets, *old.manifest.recall_targets})


def _recall_change(
    label: str, truth: list[LabelSet], before: list[LabelSet], after: list[LabelSet]
) -> RecallChange:
    own = (row for row in zip(truth, before, after, strict=True) if label in row[0])
    found = Counter((label in old, label in new) for _, old, new in own)
    rows, both, lost, gained = (
        found.total(),
        found[True, True],
        found[True, False],
        found[False, True],
    )
    old, new = ((both + alone) / max(rows, 1) for alone in (lost, gained))
    return RecallChange(label, rows, old, new, lost, gained, sign_test(lost, gained))


def sign_test(lost: int, gained: int) -> float:
    """Return the one-sided p-value of McNemar's exact test, in logarithms to suit any count."""
    changed = lost + gained
    scale = math.lgamma(changed + 1) - changed * math.log(2)
    logs = (scale - math.lgamma(k + 1) - math.lgamma(changed - k + 1) for k in range(gained + 1))
    return min(1, sum(map(math.exp, logs)))


def _worse_labels(was: Figures, now: Figures) -> list[WorseLabel]:
    pairs = ((label, each) for label, each in was.per_label.items() if each.rows)
    labels = [
        WorseLabel(label, each.f1, now.per_label[label].f1, each.rows) for label, each in pairs
    ]
    return sorted((e for e in labels if e.new_f1 < e.old_f1), key=lambda e: e.new_f1 - e.old_f1)


def _paired_intervals(
    kinds: Counter[tuple[LabelSet, LabelSet, LabelSet]],
) -> dict[str, tuple[float, float]]:
    """Run a paired bootstrap, which measures both models on the same resampled rows."""
    truth, before, after = zip(*kinds, strict=True)
    total, random = kinds.total(), np.random.default_rng(0)
    shares = np.array(list(kinds.values())) / total
    old, new = _Measurer(truth, before), _Measurer(truth, after)
    samples = (random.multinomial(total, shares) for _ in range(_RESAMPLES))
    differences = [new(sample) - old(sample) for sample in samples]
    low, high = np.percentile(differences, [2.5, 97.5], axis=0).tolist()
    return dict(zip(_MEASURES, zip(low, high, strict=True), strict=True))


class _Measurer:
    """Computes accuracy, micro-F1 and macro-F1, given how many copies of each row were drawn."""

    def __init__(self, truth: Sequence[LabelSet], predicted: Sequence[LabelSet]) -> None:
        self._right = np.array(are_right(truth, predicted))
        positions: dict[str, int] = {}
        pairs = [
            (row, positions.setdefault(label, len(positions)), label in own, label in given)
            for row, (own, given) in enumerate(zip(truth, predicted, strict=True))
            for label in dict.fromkeys(own + given)
        ]
        self._rows, self._labels, actual, chosen = np.array(pairs, np.int64).reshape(-1, 4).T
        self._masks = (actual * chosen, actual, chosen)

    def __call__(self, copies: NDArray[np.int64]) -> NDArray[np.float64]:
        weights = copies[self._rows]
        counts = (np.bincount(self._labels, weights * mask).astype(float) for mask in self._masks)
        _, macro_f1, micro_f1 = f1_scores(*counts)
        return np.array([copies @ self._right / copies.sum(), micro_f1, macro_f1])
