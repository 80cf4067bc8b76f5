"""A convolution over tokens, as one linear layer and shifted sums."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fenlei.inference.engine import Floats
from fenlei_training.layers.tracing import one_node


class _ShiftedSum(torch.autograd.Function):
    """Adds up each window's taps. Autograd's own slices would zero a whole tensor for each."""

    @staticmethod
    def forward(context: Any, products: Tensor, widths: list[int]) -> Tensor:
        count, length, columns = products.shape
        filters, reach = columns // sum(widths), max(widths) // 2
        context.reach, context.places = reach, []
        for index, width in enumerate(widths):
            for tap in range(width):
                start = reach + (width - 1) // 2 - tap
                own = slice(index * filters, (index + 1) * filters)
                context.places.append((slice(None), slice(start, start + length), own))
        summed = products.new_zeros(count, length + 2 * reach, len(widths) * filters)
        for place, product in zip(context.places, products.split(filters, 2), strict=True):
            summed[place].add_(product)
        return summed[:, reach : reach + length]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        padded = functional.pad(gradient, (0, 0, context.reach, context.reach))
        return torch.cat([padded[place] for place in context.places], 2), None


def convolve(vectors: Tensor, kernels: Sequence[Tensor], bias: Tensor) -> Tensor:
    """[batch, length, in] with kernels [width, in, out] to [batch, length, all the outs].

    A window is centred on each token, with the odd one out after it. It sees zeros past the
    ends of the text, so `vectors` must be zero at padding.
    """
    if torch.onnx.is_in_onnx_export():
        return one_node("Convolution", len(bias), vectors, bias, *kernels)
    products = vectors @ torch.cat(list(kernels)).transpose(0, 1).flatten(1)
    widths = [len(kernel) for kernel in kernels]
    summed: Tensor = _ShiftedSum.apply(products, widths)  # type: ignore[no-untyped-call]
    return summed + bias


class Convolution(nn.Module):
    """`filters` filters for each window width, side by side in the order of the widths."""

    def __init__(self, widths: Sequence[int], inputs: int, filters: int) -> None:
        super().__init__()
        self.width = len(widths) * filters
        self.kernels = nn.ParameterList(
            torch.empty(width, inputs, filters).uniform_(-1, 1) / (width * inputs) ** 0.5
            for width in widths
        )
        self.bias = nn.Parameter(torch.zeros(self.width))

    def forward(self, vectors: Tensor) -> Tensor:
        return convolve(vectors, list(self.kernels), self.bias)

    def rectified(self, vectors: Tensor, mask: Tensor) -> Tensor:
        """After ReLU, and zero at padding. As one node, its folded form needs no mask."""
        if torch.onnx.is_in_onnx_export():
            inputs = (vectors, mask, self.bias, *self.kernels)
            return one_node("RectifiedConvolution", self.width, *inputs)
        return self.forward(vectors).relu() * mask

    def pull_back(self, gradient: Tensor) -> Tensor:
        """From a gradient at the output, which is zero at padding, to the one at the input."""
        reach = max(map(len, self._as_arrays())) // 2
        padded = [
            np.pad(each, [(reach - (len(each) - 1) // 2, reach - len(each) // 2), (0, 0), (0, 0)])
            for each in self._as_arrays()
        ]
        mirrored = torch.tensor(np.concatenate(padded, 2)[::-1].transpose(0, 2, 1).copy())
        return convolve(gradient, [mirrored], torch.tensor(0 * padded[0][0, :, 0]))

    def attribute(self, vectors: Tensor, gradient: Tensor) -> Tensor:
        """Each token's part [batch, length, 1] of `gradient` · output; biases go to the centres."""
        of_bias = (gradient * self.bias).sum(2, keepdim=True)
        parts = (vectors * self.pull_back(gradient)).sum(2, keepdim=True) + of_bias
        if torch.onnx.is_in_onnx_export():
            return one_node("TokenParts", 1, parts, vectors, gradient, self.kernels[0])
        return parts

    def _as_arrays(self) -> list[Floats]:
        """What is computed from these is a constant in a traced graph."""
        return [kernel.detach().numpy() for kernel in self.kernels]
