"""Attributes what a network pooled to the positions that it came from."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn

from fenlei_training.layers.convolution import convolve


class WindowSpread(nn.Module):
    """Divides each convolution window's attribution equally among the tokens under it."""

    by_width: Tensor
    to_windows: Tensor
    to_tokens: Tensor
    window_zeros: Tensor
    token_zero: Tensor

    def __init__(self, widths: Sequence[int], filters: int) -> None:
        super().__init__()
        reach = max(widths) // 2
        offsets = range(-reach, reach + 1)
        covers = torch.tensor(
            [[-((width - 1) // 2) <= at <= width // 2 for width in widths] for at in offsets]
        )
        self.register_buffer("by_width", torch.eye(len(widths)).repeat_interleave(filters, dim=0))
        self.register_buffer("to_windows", covers.unsqueeze(1).float())
        self.register_buffer("to_tokens", covers.flip(0).unsqueeze(2).float())
        self.register_buffer("window_zeros", torch.zeros(len(widths)))
        self.register_buffer("token_zero", torch.zeros(1))

    def forward(self, attribution: Tensor, mask: Tensor) -> Tensor:
        """Map attribution [batch, length, filters of all widths] to tokens [batch, length, 1]."""
        tokens_under = convolve(mask, [self.to_windows], self.window_zeros) + (1 - mask)
        return convolve(
            attribution @ self.by_width / tokens_under, [self.to_tokens], self.token_zero
        )


def near_maximum(activations: Tensor, maxima: Tensor) -> Tensor:
    """Return how far each activation [batch, length, filters] is above 99% of its maximum.

    Near-ties share the maximum's attribution, so that rounding cannot move it between them.
    """
    return (activations - 0.99 * maxima.unsqueeze(1)).relu()


def share_out(pooled: Tensor, claims: Tensor) -> Tensor:
    """Split each pooled value [batch, filters] among the positions, in proportion to `claims`."""
    return claims * (pooled / (claims.sum(1) + 1e-12)).unsqueeze(1)


def share_of_maximum(activations: Tensor, maxima: Tensor, gradient: Tensor) -> Tensor:
    """Backpropagate a gradient [batch, 1, filters] through max pooling to the positions."""
    return share_out(gradient.squeeze(1), near_maximum(activations, maxima))


def gate(activations: Tensor) -> Tensor:
    """Return ReLU's derivative given its output, smoothed so that rounding cannot flip it."""
    return activations / (activations + 0.02)


def pull_back(layers: nn.Sequential, inputs: Tensor, direction: Tensor) -> Tensor:
    """Backpropagate `direction` through linear layers and ReLUs to a gradient [batch, 1, in]."""
    outputs = list(accumulate(layers, lambda value, layer: layer(value), initial=inputs))[1:]
    for layer, output in zip(reversed(layers), reversed(outputs), strict=True):
        if isinstance(layer, nn.Linear):
            direction = direction @ layer.weight
        elif isinstance(layer, nn.ReLU):
            direction = direction * gate(output)
    return direction.unsqueeze(1)
