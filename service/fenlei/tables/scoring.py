"""Measures predictions against true labels."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fenlei.classifier import Classifier
from fenlei.errors import listed

logger = logging.getLogger(__name__)

# A label, or None for no answer, and its score.
Answer = tuple[str | None, float]

_MIN_SCORES = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
_SCORE_BINS = 10


@dataclass
class Coverage:
    """The share of the texts that reach `min_score`, and the share of those that are right."""

    min_score: float
    answered: float
    right: float | None


@dataclass
class LabelFigures:
    precision: float
    recall: float
    f1: float
    rows: int


@dataclass
class Figures:
    rows: int
    accuracy: float
    macro_f1: float
    unanswered: int
    per_label: dict[str, LabelFigures]
    calibration_error: float | None = None
    by_min_score: list[Coverage] = field(default_factory=list)

    def summary(self) -> str:
        return f"macro-F1 {self.macro_f1:.1%}, accuracy {self.accuracy:.1%} on {self.rows:,} rows"


def measure(truth: Sequence[str], predicted: Sequence[str | None]) -> Figures:
    """No answer counts as wrong. Macro-F1 is over the labels that are true or predicted."""
    actual, chosen = Counter(truth), Counter(label for label in predicted if label is not None)
    right = Counter(label for label, guess in zip(truth, predicted, strict=True) if label == guess)
    per_label = {
        label: LabelFigures(
            precision=right[label] / max(chosen[label], 1),
            recall=right[label] / max(actual[label], 1),
            f1=2 * right[label] / (chosen[label] + actual[label]),
            rows=actual[label],
        )
        for label in sorted(actual | chosen)
    }
    return Figures(
        rows=len(truth),
        accuracy=right.total() / len(truth),
        macro_f1=sum(figures.f1 for figures in per_label.values()) / len(per_label),
        unanswered=len(truth) - chosen.total(),
        per_label=per_label,
    )


def measure_scored(truth: Sequence[str], answers: Sequence[Answer]) -> Figures:
    """With the expected calibration error: how far scores are from the share that is right."""
    predicted = [label for label, _ in answers]
    figures = measure(truth, predicted)
    scores = np.array([score for _, score in answers])
    answered = np.array([label is not None for label in predicted])
    right = np.array([label == guess for label, guess in zip(truth, predicted, strict=True)])
    bins = (scores * _SCORE_BINS).astype(int).clip(max=_SCORE_BINS - 1)
    figures.calibration_error = float(np.abs(np.bincount(bins, scores - right)).sum() / len(truth))
    for least in _MIN_SCORES:
        kept = answered & (scores >= least)
        share = float(right[kept].mean()) if kept.any() else None
        figures.by_min_score.append(Coverage(least, float(kept.mean()), share))
    return figures


def evaluate(model: Classifier, texts: Sequence[str], labels: Sequence[str]) -> Figures:
    if unseen := sorted(set(labels) - set(model.labels)):
        logger.warning("The model has no label %s, so those rows count as wrong", listed(unseen))
    return measure_scored(labels, [(each.label, each.score) for each in model.classify(texts, 1)])
