"""Builds ONNX graphs node by node."""

import hashlib
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import NodeProto, helper

from fenlei.bundle import Device

# Later opsets have waited long for their CUDA kernels.
OPSET = 17
# ONNX Runtime's own operators.
RUNTIME_DOMAIN = "com.microsoft"

Array = NDArray[Any]


class Part(NamedTuple):
    """A graph's nodes and constants, the tables that it is given, and its outputs."""

    nodes: list[NodeProto]
    constants: dict[str, Array]
    given: dict[str, tuple[int, ...]]
    outputs: dict[str, tuple[int, ...] | None]


class GraphBuilder:
    """Nodes in order. Constants are named by their content, so each is stored once."""

    def __init__(self, device: Device, prefix: str = "v") -> None:
        self.device = device
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, Array] = {}
        # The large constant values that are looked up in, with their shapes.
        self.tables: dict[str, tuple[int, ...]] = {}
        self._prefix = prefix

    def constant(self, value: ArrayLike) -> str:
        array = np.asarray(value)
        digest = hashlib.sha256(f"{array.dtype}{array.shape}".encode() + array.tobytes())
        name = f"c{digest.hexdigest()[:12]}"
        self.constants[name] = array
        return name

    def add(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        """Add a node and name its output. An input that is not a name becomes a constant."""
        return self.add_several(1, operator, *inputs, **attributes)[0]

    def add_several(
        self, count: int, operator: str, *inputs: str | ArrayLike, **attributes: Any
    ) -> list[str]:
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        outputs = [f"{self._prefix}{len(self.nodes)}_{index}" for index in range(count)]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def needed_for(self, outputs: Collection[str], given: Collection[str] = ()) -> Part:
        """Only these may be in a graph: ONNX Runtime runs every node, whatever is asked for."""
        needed = set(outputs)
        nodes = []
        for node in reversed(self.nodes):
            if needed.intersection(node.output).difference(given):
                nodes.append(node)
                needed.update(_inputs_of(node))
        stored = needed.difference(given)
        return Part(
            nodes[::-1],
            {name: each for name, each in self.constants.items() if name in stored},
            {name: self.tables[name] for name in given if name in needed},
            {name: self.tables.get(name) for name in outputs},
        )


def _inputs_of(node: NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _inputs_of(inner)
