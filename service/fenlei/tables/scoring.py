"""Measures predictions against true labels."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fenlei.classifier import Classifier
from fenlei.errors import listed

logger = logging.getLogger(__name__)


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


def evaluate(model: Classifier, texts: Sequence[str], labels: Sequence[str]) -> Figures:
    if unseen := sorted(set(labels) - set(model.labels)):
        logger.warning("The model has no label %s, so those rows count as wrong", listed(unseen))
    return measure(labels, [result.label for result in model.classify(texts, top_k=1)])
