"""Counts the cells of the report's confusion matrix."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fenlei.evaluation.metrics import count_confusions
from fenlei.tables.labelled import LabelSet

_MAX_LABELS = 200

# (true label, predicted label). None stands for no label.
Pair = tuple[str | None, str | None]


@dataclass
class Matrix:
    labels: list[str | None]
    counts: Counter[Pair]
    totals: Counter[str | None]  # The sum of each true label's counts.
    is_whole: bool

    def columns(self) -> list[str | None]:
        has_none = any(predicted is None for _, predicted in self.counts)
        return [label for label in self.labels if label is not None or has_none]

    def rows_for(self, columns: list[str | None]) -> list[str | None]:
        """Return the labels that are among these columns or have a count in one of them."""
        shown = {label for label, predicted in self.counts if predicted in columns}
        shown |= {*columns} - {None}
        return [label for label in self.labels if label in shown]


def count_mistakes(truth: Sequence[LabelSet], predicted: Sequence[LabelSet]) -> Counter[Pair]:
    """Count the confusions, and the labels that were missed or added with none in their place."""
    mistakes: Counter[Pair] = Counter(dict(count_confusions(truth, predicted).items()))
    for (actual, given), rows in Counter(zip(truth, predicted, strict=True)).items():
        missed, added = sorted({*actual} - {*given}), sorted({*given} - {*actual})
        if not added:
            mistakes.update({(label, None): rows for label in missed})
        if not missed:
            mistakes.update({(None, label): rows for label in added})
    return mistakes


def confusion_matrix(truth: Sequence[LabelSet], predicted: Sequence[LabelSet]) -> Matrix:
    mistakes = count_mistakes(truth, predicted)
    pairs = zip(truth, predicted, strict=True)
    counts = mistakes.copy()
    counts.update((label, label) for own, given in pairs for label in own if label in given)
    totals: Counter[str | None] = Counter()
    for (label, _), rows in counts.items():
        totals[label] += rows
    # The most confused pairs come first, so that they are in view when a large matrix opens.
    ranked = [label for pair, _ in mistakes.most_common() for label in pair if label is not None]
    labels = list(dict.fromkeys([*ranked, *sorted(set().union(*truth))]))
    return Matrix([None, *labels[:_MAX_LABELS]], counts, totals, len(labels) <= _MAX_LABELS)
