"""A convolution over tokens, computed as one matrix product and a sum of shifted slices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fenlei.inference.engine import Floats
from fenlei_training.layers.tracing import one_node


class _ShiftedSum(torch.autograd.Function):
    """Sums each window's taps. Plain slices would each allocate a full gradient in autograd."""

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
    """Convolve [batch, length, in] with kernels [width, in, out], and concatenate the outputs.

    A window is centred on each token; an even width has its extra tap on the right. It sees zeros
    past the ends of the text, so `vectors` must be zero at padding.
    """
    if torch.onnx.is_in_onnx_export():
        return one_node("Convolution", len(bias), vectors, bias, *kernels)
    products = vectors @ torch.cat(list(kernels)).transpose(0, 1).flatten(1)
    widths = [len(kernel) for kernel in kernels]
    summed: Tensor = _ShiftedSum.apply(products, widths)
    return summed + bias


def merge_kernels(kernels: Sequence[Floats], width: int) -> Floats:
    """Zero-pad kernels [taps, in, out] to `width` taps around their centres, and join the outs."""
    padded = []
    for kernel in kernels:
        before = (width - 1) // 2 - (len(kernel) - 1) // 2
        padded.append(np.pad(kernel, [(before, width - len(kernel) - before), (0, 0), (0, 0)]))
    return np.concatenate(padded, axis=2)


class Convolution(nn.Module):
    """Has `filters` filters for each kernel width, concatenated in the order of `widths`."""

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
        """Convolve, apply ReLU and zero the padding. Export precomputes all three as one node."""
        if torch.onnx.is_in_onnx_export():
            inputs = (vectors, mask, self.bias, *self.kernels)
            return one_node("RectifiedConvolution", self.width, *inputs)
        return self.forward(vectors).relu() * mask

    def pull_back(self, gradient: Tensor) -> Tensor:
        """Backpropagate an output gradient, which must be zero at padding, to the input."""
        # As arrays, so that tracing stores the mirrored kernel as a constant.
        kernels = [kernel.detach().numpy() for kernel in self.kernels]
        # Only an odd width keeps its centre when it is mirrored.
        merged = merge_kernels(kernels, max(map(len, kernels)) | 1)
        mirrored = torch.tensor(merged[::-1].transpose(0, 2, 1).copy())
        return convolve(gradient, [mirrored], torch.tensor(0 * merged[0, :, 0]))

    def attribute(self, vectors: Tensor, gradient: Tensor) -> Tensor:
        """Split `gradient` · output by token, as [batch, length, 1]. Biases go to the centres."""
        of_bias = (gradient * self.bias).sum(2, keepdim=True)
        parts = (vectors * self.pull_back(gradient)).sum(2, keepdim=True) + of_bias
        if torch.onnx.is_in_onnx_export():
            return one_node("TokenParts", 1, parts, vectors, gradient, self.kernels[0])
        return parts
