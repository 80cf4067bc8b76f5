"""Measures predictions against true labels."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, product

import numpy as np
from numpy.typing import NDArray

from fenlei.classifier import Classifier
from fenlei.errors import DataError, listed
from fenlei.results import MultiResult, Result
from fenlei.tables.labelled import LabelSet
from fenlei.tokenizer.fingerprints import fingerprint, unpack_fingerprints

logger = logging.getLogger(__name__)

_Z_95 = 1.96
_MIN_SCORES = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
_SCORE_BINS = 10
_MOST_CONFUSIONS = 10


@dataclass
class Coverage:
    """The share of the texts that reach `min_score`, and the share of those that are right.

    In a multi-label task, a text is right here if its best label is one of its true labels.
    """

    min_score: float
    answered: float
    right: float | None
    answered_rows: int
    right_rows: int
    right_interval: tuple[float, float] | None


@dataclass
class ScoreBin:
    """The mean score of the predictions in one range of scores, and the share that is right."""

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
    """In a multi-label task, a row counts as right only if it gets exactly its true labels."""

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
    # This many rows were not measured, because a model was trained on them.
    left_out: int = 0
    # This is true if only training rows were given, so that the figures describe those.
    is_training_accuracy: bool = False

    def summary(self) -> str:
        name = "training accuracy" if self.is_training_accuracy else "accuracy"
        if self.is_multi:
            exact = name if self.is_training_accuracy else "all labels right in"
            name = f"micro-F1 {self.micro_f1:.1%}, {exact}"
        line = f"macro-F1 {self.macro_f1:.1%}, {name} {self.accuracy:.1%} on {self.rows:,} rows"
        if self.is_training_accuracy:
            return f"{line}; the model was trained on all of them, so no row is left to test it on"
        return line + f"; left out {self.left_out:,} that were trained on" * bool(self.left_out)

    def outlook(self) -> str:
        """Say what the figures mean for new texts."""
        if self.is_training_accuracy:
            return "Expect lower figures on new texts. Measure on rows that the model has not seen."
        low, high = self.accuracy_interval
        right = "have all labels right" if self.is_multi else "are right"
        return f"With 95% confidence, {low:.1%} to {high:.1%} of such rows {right}."

    def calibration_summary(self) -> str:
        return (
            f"The calibration error is {self.calibration_error:.1%}. "
            "That is the average gap between a score and the accuracy at that score."
        )


def labels_of(result: Result) -> LabelSet:
    if isinstance(result, MultiResult):
        return tuple(result.labels)
    return () if result.label is None else (result.label,)


def are_right(truth: Sequence[LabelSet], predicted: Sequence[LabelSet]) -> list[bool]:
    return [a == b or set(a) == set(b) for a, b in zip(truth, predicted, strict=True)]


def count_confusions(
    truth: Sequence[LabelSet], predicted: Sequence[LabelSet]
) -> Counter[tuple[str, str]]:
    """Count how often a label was missed while another was given wrongly."""
    confusions: Counter[tuple[str, str]] = Counter()
    for (actual, given), rows in Counter(zip(truth, predicted, strict=True)).items():
        for pair in product(sorted({*actual} - {*given}), sorted({*given} - {*actual})):
            confusions[pair] += rows
    return confusions


def share_interval(share: float, rows: int) -> tuple[float, float]:
    """Return Wilson's 95% interval, which is also valid for shares near 0 and 1."""
    weight = _Z_95**2 / rows
    centre, margin = share + weight / 2, math.sqrt(weight * share * (1 - share) + weight**2 / 4)
    return max(0, (centre - margin) / (1 + weight)), min(1, (centre + margin) / (1 + weight))


def f1_scores(
    found: NDArray[np.floating], actual: NDArray[np.floating], chosen: NDArray[np.floating]
) -> tuple[list[float], float, float]:
    """Return each label's F1, the macro-F1 and the micro-F1.

    The arguments count each label's true positives, true rows and predicted rows.
    A label with no true rows has no recall, so it stays out of macro-F1.
    """
    per_label = 2 * found / (actual + chosen).clip(1)
    macro = per_label.sum() / max(np.count_nonzero(actual), 1)
    micro = 2 * found.sum() / max(actual.sum() + chosen.sum(), 1)
    return per_label.tolist(), float(macro), float(micro)


def measure(truth: Sequence[LabelSet], predicted: Sequence[LabelSet]) -> Figures:
    actual, chosen = (Counter(chain.from_iterable(each)) for each in (truth, predicted))
    pairs = zip(truth, predicted, strict=True)
    found = Counter(label for own, given in pairs for label in own if label in given)
    labels = sorted(actual | chosen)
    arrays = (np.array([each[name] for name in labels], float) for each in (found, actual, chosen))
    f1s, macro_f1, micro_f1 = f1_scores(*arrays)
    per_label = {
        label: LabelFigures(
            precision=found[label] / max(chosen[label], 1),
            recall=found[label] / max(actual[label], 1),
            f1=f1,
            rows=actual[label],
        )
        for label, f1 in zip(labels, f1s, strict=True)
    }
    accuracy = sum(are_right(truth, predicted)) / len(truth)
    confusions = count_confusions(truth, predicted).most_common(_MOST_CONFUSIONS)
    return Figures(
        rows=len(truth),
        accuracy=accuracy,
        accuracy_interval=share_interval(accuracy, len(truth)),
        macro_f1=macro_f1,
        micro_f1=micro_f1,
        unanswered=sum(not each for each in predicted),
        per_label=per_label,
        confused=[Confusion(*pair, rows) for pair, rows in confusions],
    )


def measure_results(truth: Sequence[LabelSet], results: Sequence[Result]) -> Figures:
    """Measure as `measure` does, and add the calibration of the scores."""
    figures = measure(truth, list(map(labels_of, results)))
    figures.is_multi = isinstance(results[0], MultiResult)
    answered = np.array([each.label is not None for each in results])
    right = np.array([each.label in own for own, each in zip(truth, results, strict=True)])
    scores, right = np.array([each.score for each in results])[answered], right[answered]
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
        interval = None if share is None else share_interval(share, len(kept))
        figures.by_min_score.append(
            Coverage(least, len(kept) / len(truth), share, len(kept), int(kept.sum()), interval)
        )
    return figures


def classify_labelled(
    model: Classifier, texts: Sequence[str], truth: Sequence[LabelSet]
) -> list[Result]:
    if model.manifest.task == "single-label" and any(len(each) > 1 for each in truth):
        raise DataError(
            "Some rows have several labels, and this model gives each text one label. "
            "Train it on these rows, or give rows with one label each."
        )
    if unseen := sorted(set(chain.from_iterable(truth)) - set(model.labels)):
        logger.warning("The model has no label %s, so those rows count as wrong", listed(unseen))
    return model.classify(texts, top_k=1)


def were_trained_on(texts: Sequence[str], model: Classifier) -> list[bool]:
    """Compare fingerprints, so a text counts if it has the same tokens as a training text."""
    seen = unpack_fingerprints(model.files[model.manifest.fingerprints])
    return [fingerprint(model.tokenizer.words(text)) in seen for text in texts]


def measure_unseen(
    models: Sequence[Classifier],
    texts: Sequence[str],
    truth: Sequence[LabelSet],
    results: Sequence[Result],
) -> tuple[list[int], Figures]:
    """Measure the rows that none of the models was trained on, and return their positions.

    If there are none, all rows are measured, and the figures are marked as training accuracy.
    """
    seen = zip(*(were_trained_on(texts, model) for model in models), strict=True)
    kept = [at for at, by_model in enumerate(seen) if not any(by_model)]
    # Training skips rows with no words, and those alone do not make a test set.
    is_training_set = len(kept) < len(texts) and not any(
        models[0].tokenizer.words(texts[at]) for at in kept
    )
    if is_training_set:
        kept = list(range(len(texts)))
    figures = measure_results([truth[at] for at in kept], [results[at] for at in kept])
    figures.left_out, figures.is_training_accuracy = len(texts) - len(kept), is_training_set
    return kept, figures


def evaluate(model: Classifier, texts: Sequence[str], truth: Sequence[LabelSet]) -> Figures:
    """Measure the model on the rows that it was not trained on."""
    return measure_unseen([model], texts, truth, classify_labelled(model, texts, truth))[1]
