"""Chooses on the validation set the score at which a text gets a label."""

import logging
import math
from collections.abc import Mapping
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from fenlei.errors import SettingError, listed, quoted
from fenlei.inference.engine import Floats
from fenlei_training.data.tasks import Task
from fenlei_training.fitting.job import Fitted

logger = logging.getLogger(__name__)

# The F1 to expect of a label, and how many of its validation rows that guess is worth.
_USUAL_F1, _USUAL_F1_ROWS = 0.45, 5
# The best F1 on a few rows is partly luck: about this much, over the root of their number.
_LUCK = 0.6
# With this many validation rows of a label, their best threshold counts as much as the theory.
_ROWS_TO_TRUST = 100
# Scores that were not calibrated still lean toward a rare label, from its weight in training.
_WITH_NO_ROWS = 0.3
_FEWEST_ROWS_TO_TELL = 10
# Among many labels a threshold costs a little accuracy, so it must gain this much F1.
_SMALLEST_GAIN = 0.05


def check_recalls(recalls: Mapping[str, float], labels: list[str]) -> None:
    for label, recall in recalls.items():
        if label not in labels:
            raise SettingError(
                f"--recall names {quoted(label)}. Use one of: {listed(labels)}. "
                "If the target is from --like, add --without 'recall'."
            )
        if not (isinstance(recall, Real) and 0 < float(recall) < 1):
            raise SettingError(
                f"--recall takes a share between 0 and 1, such as 0.9, not {recall}."
            )


def set_thresholds(
    fitted: Fitted, recalls: Mapping[str, float]
) -> tuple[dict[str, float], list[str]]:
    """Return the thresholds, and a sentence on what each recall that was asked for costs."""
    dataset, logits = fitted.job.dataset, fitted.validation_logits
    task, labels = dataset.task, dataset.labels
    check_recalls(recalls, labels)
    rows = [] if logits is None else dataset.validation
    targets = task.targets(dataset.label_positions(rows)).numpy()
    scores = targets if logits is None else task.scores(logits).numpy()
    thresholds = choose_thresholds(task, labels, scores, targets, recalls)
    if task.name == "single-label" and (rare := sorted(thresholds.keys() - recalls.keys())):
        logger.info("Rare labels get a threshold, so that they are found: %s", listed(rare))
    return thresholds, [
        _describe_recall(label, recalls[label], thresholds[label], scores[:, at], targets[:, at])
        for at, label in enumerate(labels)
        if label in recalls
    ]


def choose_thresholds(
    task: Task, labels: list[str], scores: Floats, targets: Floats, recalls: Mapping[str, float]
) -> dict[str, float]:
    """`scores` and `targets` are the validation set's [texts, labels], which may be empty."""
    thresholds = {}
    for at, label in enumerate(labels):
        own, truth = scores[:, at], targets[:, at] > 0
        if label in recalls:
            thresholds[label] = _for_recall(own, truth, recalls[label])
        elif task.tuned[at]:
            threshold = round(_for_best_f1(own, truth), 4)
            gain = _f1(own >= threshold, own, truth) - _f1(scores.argmax(1) == at, own, truth)
            if task.name == "multi-label" or task.has_majority or gain >= _SMALLEST_GAIN:
                thresholds[label] = threshold
    return thresholds


def _describe_recall(
    label: str, recall: float, threshold: float, scores: Floats, truth: Floats
) -> str:
    chosen, rows = scores >= threshold, int(truth.sum())
    start = f"A text gets {quoted(label)} from a score of {threshold:.3g}"
    needed = max(_FEWEST_ROWS_TO_TELL, math.ceil(recall / (1 - recall) - 1e-9))
    if rows < needed:
        return (
            f"{start}. The validation set has too few such rows to tell its recall and precision: "
            f"{rows}, where it takes {needed}. Add rows, or give --dev"
        )
    found = truth[chosen].sum()
    return (
        f"{start}. On the validation set's {rows:,} such rows, that has recall {found / rows:.1%} "
        f"and costs a precision of {found / chosen.sum():.1%}"
    )


def _f1(chosen: NDArray[np.bool], scores: Floats, truth: NDArray[np.bool]) -> float:
    """The scores stand in for half of the truth, which steadies it where rows are few."""
    likely = (truth + scores) / 2
    return float(2 * likely[chosen].sum() / (likely.sum() + chosen.sum() + 1e-9))


def _for_best_f1(scores: Floats, truth: NDArray[np.bool]) -> float:
    """For calibrated scores it is half the best F1, which a few rows can tell."""
    rows = int(truth.sum())
    if not rows:
        return _WITH_NO_ROWS
    order = (-scores).argsort()
    found = ((truth + scores) / 2)[order].cumsum()
    f1 = 2 * found / (found[-1] + np.arange(1, len(found) + 1))
    best = max(0, f1.max() - _LUCK / math.sqrt(rows))
    in_theory = (rows * best + _USUAL_F1_ROWS * _USUAL_F1) / (rows + _USUAL_F1_ROWS) / 2
    measured = min(0.5, scores[order[f1.argmax()]])
    return float((rows * measured + _ROWS_TO_TRUST * in_theory) / (rows + _ROWS_TO_TRUST))


def _for_recall(scores: Floats, truth: NDArray[np.bool], recall: float) -> float:
    """A new row is equally likely to fall in any gap between these scores, so count one more."""
    ranked = np.sort(scores[truth])[::-1]
    needed = math.ceil((len(ranked) + 1) * recall - 1e-9)
    beyond_all = min([1 - recall, *ranked[-1:]]) / 2
    threshold = ranked[needed - 1] if needed <= len(ranked) else beyond_all
    # Export rounds the weights, which must not lose the row that stands on the threshold.
    return float(f"{min(0.5, 0.97 * threshold):.4g}")
