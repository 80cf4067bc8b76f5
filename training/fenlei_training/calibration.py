"""Adjusts logits so that a score of 0.9 is right nine times in ten."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

# How far a label's bias is expected to be from 0, before the dev split says otherwise.
_BIAS_SPREAD = 0.3


class Calibration(NamedTuple):
    scale: float = 1.0
    bias: Tensor = torch.zeros(1)

    def apply(self, logits: Tensor) -> Tensor:
        return logits * self.scale + self.bias if self.bias.any() else logits * self.scale


def calibrate(logits: Tensor, labels: Tensor, follow_label_shares: bool) -> Calibration:
    """The factor, and if asked the biases, with the lowest cross-entropy on the dev split."""
    bias = torch.zeros(logits.shape[1])
    # A dev split that lacks a label is a partial one, and says nothing of their shares.
    if follow_label_shares and len(labels.unique()) == len(bias):
        bias = _fit_bias(logits * _fit_scale(logits, bias, labels), labels)
    return Calibration(_fit_scale(logits, bias, labels), bias)


def _fit_scale(logits: Tensor, bias: Tensor, labels: Tensor) -> float:
    # A dev split with no mistake in it is still no proof that there will be none.
    doubt = 1 / (len(labels) + 2)
    scales = torch.logspace(-2, 1.3, 133).tolist()
    losses = [
        functional.cross_entropy(logits * each + bias, labels, label_smoothing=doubt)
        for each in scales
    ]
    return float(scales[torch.stack(losses).argmin()])


def _fit_bias(logits: Tensor, labels: Tensor) -> Tensor:
    """Newton's method, with a Gaussian prior."""
    bias = torch.zeros(logits.shape[1])
    counts = labels.bincount(minlength=len(bias))
    for _ in range(20):
        scores = (logits + bias).softmax(1)
        slope = scores.sum(0) - counts + bias / _BIAS_SPREAD**2
        curvature = (scores.sum(0) + _BIAS_SPREAD**-2).diag() - scores.T @ scores
        bias = bias - torch.linalg.solve(curvature, slope).clamp(-0.5, 0.5)
    return bias


def brier_score(logits: Tensor, labels: Tensor) -> float:
    """The scores' squared error: it follows accuracy, with less noise on a small split."""
    truth = functional.one_hot(labels, logits.shape[1])
    return float((logits.softmax(1) - truth).square().sum(1).mean())
