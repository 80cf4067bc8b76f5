"""Layers that the architectures share. None lets padding take part.

Convolutions and recurrences export as one node each, which `export.lowering` writes out for
each device.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

DOMAIN = "fenlei"


def token_mask(ids: Tensor) -> Tensor:
    """[batch, length, 1]: 1 at tokens and 0 at padding."""
    return (ids > 0).float().unsqueeze(2)


def masked_softmax(scores: Tensor, mask: Tensor, dim: int) -> Tensor:
    return (scores + (mask - 1) * 1e9).softmax(dim)


def as_weights(credit: Tensor, mask: Tensor) -> Tensor:
    """Each token's share [batch, length] of `credit` [batch, length, 1]; equal if there is none."""
    credit = ((credit + 1e-12) * mask).squeeze(2)
    return credit / credit.sum(1, keepdim=True)


class _OneNode(torch.autograd.Function):
    """Stands for a layer while it is traced, when only its output's shape matters."""

    @staticmethod
    def forward(context: Any, name: str, width: int, *inputs: Tensor) -> Tensor:
        return inputs[0][:, :, :1].repeat(1, 1, width)

    @staticmethod
    def symbolic(graph: Any, name: str, width: int, *inputs: Any) -> Any:
        shape = inputs[0].type().with_sizes([None, None, width])
        return graph.op(f"{DOMAIN}::{name}", *inputs).setType(shape)


def _one_node(name: str, width: int, *inputs: Tensor) -> Tensor:
    node: Tensor = _OneNode.apply(name, int(width), *inputs)
    return node


def convolve(vectors: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """[batch, length, in] with a kernel [width, in, out] to [batch, length, out].

    The window is centred on each token, with the odd one out after it. It sees zeros past the
    ends of the text, so `vectors` must be zero at padding.
    """
    if torch.onnx.is_in_onnx_export():
        return _one_node("Convolution", len(bias), vectors, kernel, bias)
    width = len(kernel)
    padded = functional.pad(vectors, (0, 0, (width - 1) // 2, width // 2))
    # As a 2-D convolution with channels last, the tensors need no transposing.
    image = padded.transpose(1, 2).unsqueeze(2)
    output = functional.conv2d(image, kernel.permute(2, 1, 0).unsqueeze(2), bias)
    return output.squeeze(2).transpose(1, 2)


class Convolution(nn.Module):
    def __init__(self, width: int, inputs: int, filters: int) -> None:
        super().__init__()
        bound = (width * inputs) ** -0.5
        self.kernel = nn.Parameter(torch.empty(width, inputs, filters).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(filters))

    def forward(self, vectors: Tensor) -> Tensor:
        return convolve(vectors, self.kernel, self.bias)


class WindowSpread(nn.Module):
    """Shares what each convolution window earned equally among the tokens under it."""

    to_windows: Tensor
    to_tokens: Tensor
    window_zeros: Tensor
    token_zero: Tensor

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        reach = max(widths) // 2
        offsets = range(-reach, reach + 1)
        covers = torch.tensor(
            [[-((width - 1) // 2) <= at <= width // 2 for width in widths] for at in offsets]
        )
        self.register_buffer("to_windows", covers.unsqueeze(1).float())
        self.register_buffer("to_tokens", covers.flip(0).unsqueeze(2).float())
        self.register_buffer("window_zeros", torch.zeros(len(widths)))
        self.register_buffer("token_zero", torch.zeros(1))

    def forward(self, credit: Tensor, mask: Tensor) -> Tensor:
        """Credit [batch, length, widths] to [batch, length, 1]."""
        tokens_under = convolve(mask, self.to_windows, self.window_zeros) + (1 - mask)
        return convolve(credit / tokens_under, self.to_tokens, self.token_zero)


def credit_for_maxima(activations: Tensor, maxima: Tensor) -> Tensor:
    """[batch, length, 1]: the sum of the filters' maxima [batch, filters] that each position gave.

    Positions within 1% of a maximum share it, so that rounding cannot move it from one to another.
    """
    near = (activations - 0.99 * maxima.unsqueeze(1)).relu()
    return near @ (maxima / (near.sum(1) + 1e-12)).unsqueeze(2)


class Recurrence(nn.Module):
    """An LSTM, [batch, length, in] to [batch, length, directions * units].

    What it gives at padding is undefined.
    """

    def __init__(self, inputs: int, units: int, directions: int = 2) -> None:
        super().__init__()
        self.width = directions * units
        self.cells = nn.ModuleList(
            nn.LSTM(inputs, units, batch_first=True) for _ in range(directions)
        )

    def forward(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export():
            return _one_node("Recurrence", self.width, vectors, lengths, *self.cells.parameters())
        forward: Tensor = self.cells[0](vectors)[0]
        if len(self.cells) == 1:
            return forward
        # Reversing each text in place is several times faster than a packed sequence.
        count, length, _ = vectors.shape
        positions = torch.arange(length, device=vectors.device)
        starts = torch.arange(count, device=vectors.device)[:, None] * length
        mirror = starts + (lengths[:, None] - 1 - positions) % length
        backward, _ = self.cells[1](functional.embedding(mirror, vectors.flatten(0, 1)))
        return torch.cat([forward, functional.embedding(mirror, backward.flatten(0, 1))], 2)


class Attention(nn.Module):
    """α = softmax(u · tanh(W h + b)) over positions: [batch, length, in] to [batch, length, 1]."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(inputs, width)
        self.context = nn.Linear(width, 1, bias=False)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        scores = self.context(self.project(states).tanh()).squeeze(2)
        return masked_softmax(scores, mask.squeeze(2), 1).unsqueeze(2)
