"""The loss, scores and class weights of single-label and multi-label classification."""

from collections.abc import Collection, Sequence
from itertools import chain

import torch
from torch import Tensor
from torch.nn import functional

from fenlei.bundle import TaskName

# The indices of a row's labels.
Positions = Collection[int]
# A teacher's scores, by the label's index.
SoftLabel = dict[int, float]

# A label is rare if the largest has this many times its rows. The second ratio is for a majority.
_RARE_RATIO, _RARE_RATIO_TO_MAJORITY = 25, 5
_MAX_WEIGHT = 10


class Task:
    """Single-label classification. Rare labels are upweighted, and calibration corrects for it."""

    name: TaskName = "single-label"

    def __init__(self, rows: Sequence[Positions], label_count: int) -> None:
        self.label_count = label_count
        used = torch.tensor(list(chain.from_iterable(rows)), dtype=torch.long)
        self.shares = used.bincount(minlength=label_count).clamp(min=1) / len(rows)
        ratios = self.shares.max() / self.shares
        self.has_majority = bool(self.shares.max() > 0.5)
        is_rare = ratios >= (_RARE_RATIO_TO_MAJORITY if self.has_majority else _RARE_RATIO)
        self.weights = torch.where(is_rare, ratios.sqrt().clamp(max=_MAX_WEIGHT), 1)
        # The labels that get a bias and a threshold of their own.
        self.tuned = is_rare

    def targets(self, rows: Sequence[Positions]) -> Tensor:
        """Return a matrix [rows, labels] that is 1 where a row has the label, or its soft label."""
        targets = torch.zeros(len(rows), self.label_count)
        owners = [at for at, row in enumerate(rows) for _ in row]
        scores = [row[each] if isinstance(row, dict) else 1.0 for row in rows for each in row]
        targets[owners, list(chain.from_iterable(rows))] = torch.tensor(scores)
        return targets

    def join(self, of_windows: Tensor, owners: Tensor, how: str = "mean") -> Tensor:
        """Reduce [windows, width] to [texts, width], by the same rule as the service."""
        count = int(owners[-1]) + 1
        if count == len(owners):
            return of_windows
        places = owners.to(of_windows.device)[:, None].expand_as(of_windows)
        empty = of_windows.new_zeros(count, of_windows.shape[1])
        return empty.scatter_reduce(0, places, of_windows, how, include_self=False)

    def scores(self, logits: Tensor) -> Tensor:
        return logits.softmax(1)

    def are_right(self, logits: Tensor, targets: Tensor) -> Tensor:
        return logits.argmax(1) == targets.argmax(1)

    def loss(self, logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        """Return each row's cross-entropy."""
        # Uniform smoothing would give a rare label more mass from other rows than from its own.
        usual = self.shares.to(targets) if self.tuned.any() else 1 / self.label_count
        smoothed = targets * (1 - smoothing) + smoothing * usual
        return functional.cross_entropy(logits, smoothed, reduction="none")

    def weighted_loss(self, logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        return (self.loss(logits, targets, smoothing) * (targets @ self.weights.to(targets))).mean()


class MultiLabel(Task):
    """Multi-label classification. A text has a label if any one of its windows has it."""

    name = "multi-label"

    def __init__(self, rows: Sequence[Positions], label_count: int) -> None:
        super().__init__(rows, label_count)
        self.weights = (0.25 / self.shares).sqrt().clamp(1, _MAX_WEIGHT)
        self.tuned = torch.ones(label_count, dtype=torch.bool)

    def join(self, of_windows: Tensor, owners: Tensor, how: str = "amax") -> Tensor:
        return super().join(of_windows, owners, how)

    def scores(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def are_right(self, logits: Tensor, targets: Tensor) -> Tensor:
        return ((logits > 0) == (targets > 0)).all(1)

    def loss(
        self, logits: Tensor, targets: Tensor, smoothing: float, weights: Tensor | None = None
    ) -> Tensor:
        smoothed = targets * (1 - smoothing) + smoothing * self.shares.to(targets)
        return functional.binary_cross_entropy_with_logits(
            logits, smoothed, reduction="none", pos_weight=weights
        ).sum(1)

    def weighted_loss(self, logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        return self.loss(logits, targets, smoothing, self.weights.to(targets)).mean()
