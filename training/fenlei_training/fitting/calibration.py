"""Adjusts logits so that a score of 0.9 is right nine times in ten."""

from typing import NamedTuple

import torch
from torch import Tensor

from fenlei_training.data.batches import Encoded, split_all
from fenlei_training.data.dataset import Dataset
from fenlei_training.data.tasks import Task

# How far each is expected to move from its usual value, before the validation set says otherwise.
_LOG_SCALE_SPREAD = 2
_LOG_SHARE_SPREAD = 0.6
_BIAS_SPREAD, _TUNED_BIAS_SPREAD = 0.3, 1.5


class Calibration(NamedTuple):
    scale: float = 1.0
    bias: Tensor = torch.zeros(1)

    def apply(self, logits: Tensor) -> Tensor:
        return logits * self.scale + self.bias if self.bias.any() else logits * self.scale


class Calibrator(NamedTuple):
    """Fits on the validation set. `owners` gives the text that each window belongs to."""

    task: Task
    targets: Tensor
    owners: Tensor
    follow_label_shares: bool = False
    # Whether the parts have already lost the bias that rare labels' weights gave them.
    are_calibrated: bool = False

    def calibrate(self, logits: Tensor) -> Calibration:
        """Find the scale and the biases for the logits of the validation windows."""
        return self.mix([logits], [1.0])[0]

    def mix(self, parts: list[Tensor], usual: list[float]) -> tuple[Calibration, list[float]]:
        """Find the parts' weights, and the calibration of their sum, by least cross-entropy."""
        task, rows = self.task, len(self.targets)
        stacked, targets = torch.stack(parts, 2).double(), self.targets.double()
        # A validation set that lacks a label is a partial one, and says nothing of their shares.
        follows = self.follow_label_shares and bool(targets.any(0).all())
        spreads = torch.where(task.tuned, _TUNED_BIAS_SPREAD, _BIAS_SPREAD * follows)
        moves = [
            torch.zeros(size, dtype=torch.float64, requires_grad=True)
            for size in (1, len(parts), task.label_count)
        ]
        optimizer = torch.optim.LBFGS(moves, max_iter=60, line_search_fn="strong_wolfe")

        def values() -> tuple[Tensor, Tensor, Tensor]:
            return (
                (moves[0] * _LOG_SCALE_SPREAD).clamp(-5, 3).exp(),
                (moves[1] * _LOG_SHARE_SPREAD).clamp(-9, 9).exp() * torch.tensor(usual),
                moves[2] * spreads - task.weights.log() * (not self.are_calibrated),
            )

        def loss() -> Tensor:
            optimizer.zero_grad()
            scale, shares, bias = values()
            logits = task.join(stacked @ shares, self.owners) * scale + bias
            # A validation set with no mistake in it is still no proof that there will be none.
            surprise = task.loss(logits, targets, smoothing=1 / (rows + 2)).mean()
            total = surprise + torch.cat(moves).square().sum() / 2 / rows
            total.backward()
            return total

        optimizer.step(loss)
        scale, shares, bias = (each.detach().float() for each in values())
        if len(parts) == 1:
            return Calibration(float(scale * shares), bias), usual
        return Calibration(float(scale), bias), shares.tolist()

    def logits(self, of_windows: Tensor, calibration: Calibration) -> Tensor:
        """Return the calibrated logits of every text."""
        return calibration.apply(self.task.join(of_windows, self.owners))

    def accuracy(self, logits: Tensor) -> float:
        return float(self.task.are_right(logits, self.targets).float().mean())

    def brier_score(self, logits: Tensor) -> float:
        """The scores' squared error: it follows accuracy, with less noise on a small split."""
        return float((self.task.scores(logits) - self.targets).square().sum(1).mean())


def make_calibrator(
    dataset: Dataset, rows: Encoded, window: int, follow_shares: bool
) -> Calibrator:
    _, owners = split_all(rows.texts, window)
    return Calibrator(dataset.task, dataset.task.targets(rows.labels), owners, follow_shares)
