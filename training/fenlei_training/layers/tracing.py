"""Exports a layer as one node, which `export.lowering` then writes out for each device."""

from typing import Any

import torch
from torch import Tensor

DOMAIN = "fenlei"


class _OneNode(torch.autograd.Function):
    """Stands for a layer while it is traced, when only its output's shape matters."""

    @staticmethod
    def forward(context: Any, name: str, width: int, *inputs: Tensor) -> Tensor:
        return inputs[0][..., :1].repeat_interleave(width, -1)

    @staticmethod
    def symbolic(graph: Any, name: str, width: int, *inputs: Any) -> Any:
        shape = inputs[0].type().with_sizes([*[None] * (inputs[0].type().dim() - 1), width])
        return graph.op(f"{DOMAIN}::{name}", *inputs).setType(shape)


def one_node(name: str, width: int, *inputs: Tensor) -> Tensor:
    node: Tensor = _OneNode.apply(name, int(width), *inputs)  # type: ignore[no-untyped-call]
    return node
