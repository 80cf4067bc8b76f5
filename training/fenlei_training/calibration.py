"""Scales logits so that a score of 0.9 is right nine times in ten."""

import torch
from torch import Tensor
from torch.nn import functional


def fit_logit_scale(logits: Tensor, labels: Tensor) -> float:
    """The factor with the lowest cross-entropy on the dev split."""
    # A dev split with no mistake in it is still no proof that there will be none.
    doubt = 1 / (len(labels) + 2)
    scales = torch.logspace(-2, 1.3, 133).tolist()
    losses = [
        functional.cross_entropy(logits * each, labels, label_smoothing=doubt) for each in scales
    ]
    return float(scales[torch.stack(losses).argmin()])


def brier_score(logits: Tensor, labels: Tensor) -> float:
    """The scores' squared error: it follows accuracy, with less noise on a small split."""
    truth = functional.one_hot(labels, logits.shape[1])
    return float((logits.softmax(1) - truth).square().sum(1).mean())
