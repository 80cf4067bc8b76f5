"""Exports a layer as one node, which `export.lowering` then writes out for each device."""

from typing import Any

import torch
from torch import Tensor

DOMAIN = "fenlei"


class _OneNode(torch.autograd.Function):
    """Stands for a layer while it is traced, when only its output's shape matters."""

    @staticmethod
    def forward(context: Any, name: str, width: int, *inputs: Tensor) -> Tensor:
        return inputs[0][..., :1].repeat_interleave(width, -1) if width else inputs[0].clone()

    @staticmethod
    def symbolic(graph: Any, name: str, width: int, *inputs: Any) -> Any:
        sizes = [*[None] * (inputs[0].type().dim() - 1), width or None]
        return graph.op(f"{DOMAIN}::{name}", *inputs).setType(inputs[0].type().with_sizes(sizes))


def one_node(name: str, width: int | None, *inputs: Tensor) -> Tensor:
    """The output has the first input's shape, but for the `width` of its last axis."""
    node: Tensor = _OneNode.apply(name, int(width or 0), *inputs)
    return node


class _EqualParts(torch.autograd.Function):
    """A traced `chunk` would compute its sizes from the shape, which CUDA does on the host."""

    @staticmethod
    def forward(context: Any, values: Tensor, count: int) -> tuple[Tensor, ...]:
        return tuple(each.clone() for each in values.chunk(count, 1))

    @staticmethod
    def symbolic(graph: Any, values: Any, count: int) -> Any:
        return graph.op("Split", values, axis_i=1, outputs=count)


def split_positions(values: Tensor, count: int) -> list[Tensor]:
    """Split [batch, count * length, width] into equal parts. No gradient passes through it."""
    return list(_EqualParts.apply(values.detach(), count))
