"""Measures predictions against true labels."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, product

import numpy as np

from fenlei.classifier import Classifier
from fenlei.errors import DataError, listed
from fenlei.results import MultiResult, Result
from fenlei.tables.labelled import LabelSet

logger = logging.getLogger(__name__)

Z_95 = 1.96
_MIN_SCORES = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
_SCORE_BINS = 10
_MOST_CONFUSIONS = 10


@dataclass
class Coverage:
    """The share of the texts that reach `min_score`, and the share of those that are right."""

    min_score: float
    answered: float
    right: float | None


@dataclass
class ScoreBin:
    """Answers with like scores: their mean score, and the share that is right."""

    score: float
    right: float
    rows: int


@dataclass
class LabelFigures:
    precision: float
    recall: float
    f1: float
    rows: int


@dataclass
class Confusion:
    label: str
    predicted: str
    rows: int


@dataclass
class Figures:
    """With several labels a text, a row is right if it gets exactly its own."""

    rows: int
    accuracy: float
    accuracy_interval: tuple[float, float]
    macro_f1: float
    micro_f1: float
    unanswered: int
    per_label: dict[str, LabelFigures]
    confused: list[Confusion]
    is_multi: bool = False
    calibration_error: float | None = None
    calibration: list[ScoreBin] = field(default_factory=list)
    by_min_score: list[Coverage] = field(default_factory=list)

    def summary(self) -> str:
        rest = f"micro-F1 {self.micro_f1:.1%}, all labels right in" if self.is_multi else "accuracy"
        return f"macro-F1 {self.macro_f1:.1%}, {rest} {self.accuracy:.1%} on {self.rows:,} rows"


def labels_of(result: Result) -> LabelSet:
    if isinstance(result, MultiResult):
        return tuple(result.labels)
    return () if result.label is None else (result.label,)


def are_right(truth: Sequence[LabelSet], predicted: Sequence[LabelSet]) -> list[bool]:
    return [a == b or set(a) == set(b) for a, b in zip(truth, predicted, strict=True)]


def count_confusions(
    truth: Sequence[LabelSet], predicted: Sequence[LabelSet]
) -> Counter[tuple[str, str]]:
    """How often a label was missed while another was given wrongly."""
    confusions: Counter[tuple[str, str]] = Counter()
    for (actual, given), rows in Counter(zip(truth, predicted, strict=True)).items():
        for pair in product(sorted({*actual} - {*given}), sorted({*given} - {*actual})):
            confusions[pair] += rows
    return confusions


def share_interval(share: float, rows: int) -> tuple[float, float]:
    """Wilson's 95% interval, which holds near 0 and 1 too."""
    pull = Z_95**2 / rows
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return max(0, (share + pull / 2 - reach) / (1 + pull)), min(
        1, (share + pull / 2 + reach) / (1 + pull)
    )


def measure(truth: Sequence[LabelSet], predicted: Sequence[LabelSet]) -> Figures:
    """Macro-F1 is over the labels that are true or predicted."""
    actual, chosen = (Counter(chain.from_iterable(each)) for each in (truth, predicted))
    found = Counter(
        label
        for own, given in zip(truth, predicted, strict=True)
        for label in own
        if label in given
    )
    per_label = {
        label: LabelFigures(
            precision=found[label] / max(chosen[label], 1),
            recall=found[label] / max(actual[label], 1),
            f1=2 * found[label] / (chosen[label] + actual[label]),
            rows=actual[label],
        )
        for label in sorted(actual | chosen)
    }
    accuracy = sum(are_right(truth, predicted)) / len(truth)
    confusions = count_confusions(truth, predicted).most_common(_MOST_CONFUSIONS)
    return Figures(
        rows=len(truth),
        accuracy=accuracy,
        accuracy_interval=share_interval(accuracy, len(truth)),
        macro_f1=sum(figures.f1 for figures in per_label.values()) / max(len(per_label), 1),
        micro_f1=2 * found.total() / max(chosen.total() + actual.total(), 1),
        unanswered=sum(not each for each in predicted),
        per_label=per_label,
        confused=[Confusion(*pair, rows) for pair, rows in confusions],
    )


def measure_results(truth: Sequence[LabelSet], results: Sequence[Result]) -> Figures:
    """With how far each text's `score` is from the share of such `label`s that are right."""
    figures = measure(truth, list(map(labels_of, results)))
    figures.is_multi = isinstance(results[0], MultiResult)
    answered = np.array([each.label is not None for each in results])
    scores = np.array([each.score for each in results])[answered]
    right = np.array([each.label in own for own, each in zip(truth, results, strict=True)])[
        answered
    ]
    bins = (scores * _SCORE_BINS).astype(int).clip(max=_SCORE_BINS - 1)
    figures.calibration = [
        ScoreBin(float(scores[own].mean()), float(right[own].mean()), int(own.sum()))
        for own in (bins == at for at in np.unique(bins))
    ]
    gaps = (each.rows * abs(each.score - each.right) for each in figures.calibration)
    figures.calibration_error = sum(gaps) / max(len(scores), 1)
    for least in _MIN_SCORES:
        kept = right[scores >= least]
        share = float(kept.mean()) if len(kept) else None
        figures.by_min_score.append(Coverage(least, len(kept) / len(truth), share))
    return figures


def classify_labelled(
    model: Classifier, texts: Sequence[str], truth: Sequence[LabelSet]
) -> list[Result]:
    if model.manifest.task == "single-label" and any(len(each) > 1 for each in truth):
        raise DataError(
            "Some rows have several labels, and this model gives one a text. "
            "Train it on these rows, or give rows with one label each."
        )
    if unseen := sorted(set(chain.from_iterable(truth)) - set(model.labels)):
        logger.warning("The model has no label %s, so those rows count as wrong", listed(unseen))
    return model.classify(texts, top_k=1)


def evaluate(model: Classifier, texts: Sequence[str], truth: Sequence[LabelSet]) -> Figures:
    return measure_results(truth, classify_labelled(model, texts, truth))
