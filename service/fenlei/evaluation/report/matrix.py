"""Counts the cells of the report's confusion matrix."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fenlei.evaluation.metrics import count_confusions
from fenlei.tables.labelled import LabelSet

_MAX_LABELS = 200


@dataclass
class Matrix:
    labels: list[str]
    counts: Counter[tuple[str, str]]  # The key is (true label, predicted label).
    totals: Counter[str]  # How many rows have each true label.

    def rows_for(self, columns: list[str]) -> list[str]:
        """Return the labels that are among these columns or have a count in one of them."""
        counted = {label for label, predicted in self.counts if predicted in columns}
        return [label for label in self.labels if label in columns or label in counted]


def confusion_matrix(truth: Sequence[LabelSet], predicted: Sequence[LabelSet]) -> Matrix:
    confusions = count_confusions(truth, predicted)
    totals = Counter(label for own in truth for label in own)
    pairs = zip(truth, predicted, strict=True)
    right = Counter((label, label) for own, given in pairs for label in own if label in given)
    # The most confused pairs come first, so that they are in view when a large matrix opens.
    ranked = [label for pair, _ in confusions.most_common() for label in pair]
    labels = list(dict.fromkeys([*ranked, *sorted(totals)]))[:_MAX_LABELS]
    return Matrix(labels, confusions + right, totals)
