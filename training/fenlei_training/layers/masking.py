"""Keeps padding out of softmaxes and weights."""

from torch import Tensor


def token_mask(ids: Tensor) -> Tensor:
    """[batch, length, 1]: 1 at tokens and 0 at padding."""
    return (ids > 0).float().unsqueeze(2)


def masked_softmax(scores: Tensor, mask: Tensor, dim: int) -> Tensor:
    return (scores + (mask - 1) * 1e9).softmax(dim)


def as_weights(credit: Tensor, mask: Tensor) -> Tensor:
    """Each token's share [batch, length] of `credit` [batch, length, 1]; equal if there is none."""
    credit = ((credit + 1e-12) * mask).squeeze(2)
    return credit / credit.sum(1, keepdim=True)
