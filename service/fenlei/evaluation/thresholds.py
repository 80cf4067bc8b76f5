"""Measures one label's precision and recall at each threshold."""

from dataclasses import dataclass

import numpy as np

from fenlei.classifier import Classifier
from fenlei.errors import SettingError, listed, quoted
from fenlei.tables.labelled import Labelled
from fenlei.tokenizer.windows import slice_texts

_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


@dataclass
class Cutoff:
    """`flagged` counts the rows that reach the threshold. If none does, `precision` is None."""

    threshold: float
    flagged: int
    precision: float | None
    recall: float | None
    is_stored: bool


def measure_cutoffs(model: Classifier, rows: Labelled, label: str) -> list[Cutoff]:
    if label not in model.labels:
        raise SettingError(f"--label {quoted(label)} is not one of {listed(model.labels)}.")
    scores = np.array(
        [
            next((each.score for each in result.top if each.label == label), -1)
            for part in slice_texts(rows.texts, 100_000)
            for result in model.classify(part, len(model.labels))
        ]
    )
    truth = np.array([label in own for own in rows.label_sets])
    stored = model.manifest.thresholds.get(label)
    cutoffs = []
    for threshold in sorted({*_THRESHOLDS, stored or _THRESHOLDS[0]}):
        flagged = truth[scores >= threshold]
        precision = float(flagged.mean()) if len(flagged) else None
        recall = float(flagged.sum() / truth.sum()) if truth.any() else None
        cutoffs.append(Cutoff(threshold, len(flagged), precision, recall, threshold == stored))
    return cutoffs
