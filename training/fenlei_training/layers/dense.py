"""A linear layer that is exported with integer weights."""

import torch
from torch import Tensor, nn

from fenlei_training.layers.tracing import one_node

# Seven bits: on a CPU without VNNI, products of full 8-bit values can overflow.
_LARGEST_LEVEL = 63
# With five bits for a scale, every weight is exact in float16.
_SCALE_STEPS = 32


class Dense(nn.Linear):
    scales: Tensor

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__(weight.shape[1], weight.shape[0], device="meta")
        self.weight, self.bias = (nn.Parameter(each.detach().clone()) for each in (weight, bias))
        self.register_buffer("scales", torch.ones(len(bias)))

    @torch.no_grad()
    def quantize(self) -> None:
        """Round each output's weights to whole multiples of its scale."""
        mantissas, exponents = (self.weight.abs().amax(1) / _LARGEST_LEVEL).clamp(2**-19).frexp()
        self.scales = ((mantissas * _SCALE_STEPS).ceil() / _SCALE_STEPS).ldexp(exponents)
        self.weight.copy_((self.weight / self.scales[:, None]).round() * self.scales[:, None])

    def forward(self, input: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export():
            return one_node("Dense", self.out_features, input, self.weight, self.scales) + self.bias
        return super().forward(input)

    def pull_back(self, gradient: Tensor, outputs: slice = slice(None)) -> Tensor:
        """Turn a gradient at these outputs into the gradient at the input."""
        if torch.onnx.is_in_onnx_export():
            span = torch.tensor(outputs.indices(self.out_features)[:2])
            inputs = (gradient, self.weight, self.scales, span)
            return one_node("DenseGradient", self.in_features, *inputs)
        return gradient @ self.weight[outputs]
