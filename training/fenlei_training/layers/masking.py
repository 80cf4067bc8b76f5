"""Keeps padding out of softmaxes, shifts and weights."""

import torch
from torch import Tensor

from fenlei_training.layers.tracing import one_node


def token_mask(ids: Tensor) -> Tensor:
    """Return a mask [batch, length, 1] that is 1 at tokens and 0 at padding."""
    return (ids > 0).float().unsqueeze(2)


def of_next(values: Tensor) -> Tensor:
    """Shift left along axis 1, so that each position holds the next one's value, or zero."""
    if torch.onnx.is_in_onnx_export():
        if values.is_floating_point():
            return one_node("Next", values.shape[2], values)
        return one_node("NextIds", None, values)
    return torch.cat([values[:, 1:], values[:, :1] * 0], 1)


def of_previous(values: Tensor) -> Tensor:
    if torch.onnx.is_in_onnx_export():
        return one_node("Previous", values.shape[2], values)
    return torch.cat([values[:, :1] * 0, values[:, :-1]], 1)


def masked_softmax(scores: Tensor, mask: Tensor, dim: int) -> Tensor:
    return (scores + (mask - 1) * 1e9).softmax(dim)


def as_weights(attribution: Tensor, mask: Tensor) -> Tensor:
    """Normalize `attribution` [batch, length, 1] to weights [batch, length] that sum to 1."""
    attribution = ((attribution + 1e-12) * mask).squeeze(2)
    return attribution / attribution.sum(1, keepdim=True)
