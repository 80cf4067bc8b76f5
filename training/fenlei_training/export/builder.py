"""Builds ONNX graphs that keep their large constants in one shared weights file."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

# Later opsets have waited long for their CUDA kernels.
OPSET = 17
_IR_VERSION = 8
_LARGEST_INLINE = 64
_ALIGNMENT = 64

Array = NDArray[Any]


class GraphBuilder:
    """Nodes in order. Constants are named by their content, so each is stored once."""

    def __init__(self, prefix: str = "v") -> None:
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, Array] = {}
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

    def needed_for(self, outputs: Iterable[str]) -> tuple[list[NodeProto], dict[str, Array]]:
        """Only these may be in a graph: ONNX Runtime runs every node, whatever is asked for."""
        needed = set(outputs)
        nodes = []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(_inputs_of(node))
        return nodes[::-1], {name: each for name, each in self.constants.items() if name in needed}


def _inputs_of(node: NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _inputs_of(inner)


class WeightsFile:
    """Holds each large constant once, at half width where that loses nothing."""

    def __init__(self, constants: dict[str, Array]) -> None:
        content = bytearray()
        self._places: dict[str, tuple[int, Array]] = {}
        for name, array in sorted(constants.items()):
            if array.size > _LARGEST_INLINE and array.dtype == np.float32:
                with np.errstate(over="ignore"):
                    half = array.astype(np.float16)
                stored = half if np.array_equal(half, array) else array
                content += bytes(-len(content) % _ALIGNMENT)
                self._places[name] = (len(content), stored)
                content += stored.tobytes()
        self.content = bytes(content)

    def serialise(
        self,
        file_name: str,
        nodes: list[NodeProto],
        constants: dict[str, Array],
        outputs: list[str],
    ) -> bytes:
        initializers, casts = [], []
        for name, array in constants.items():
            if name not in self._places:
                initializers.append(numpy_helper.from_array(array, name))
                continue
            offset, stored = self._places[name]
            tensor = TensorProto(
                name=f"{name}_stored",
                dims=stored.shape,
                data_type=helper.np_dtype_to_tensor_dtype(stored.dtype),
                data_location=TensorProto.EXTERNAL,
            )
            for key, value in (
                ("location", file_name),
                ("offset", offset),
                ("length", stored.nbytes),
            ):
                tensor.external_data.add(key=key, value=str(value))
            initializers.append(tensor)
            # ONNX Runtime folds a Cast at load; DequantizeLinear would block the folding.
            casts.append(helper.make_node("Cast", [tensor.name], [name], to=TensorProto.FLOAT))
        declare = helper.make_tensor_value_info
        graph = helper.make_graph(
            casts + nodes,
            "fenlei",
            [
                declare("ids", TensorProto.INT64, ["batch", "length"]),
                declare("lengths", TensorProto.INT32, ["batch"]),
            ],
            [declare(name, TensorProto.FLOAT, None) for name in outputs],
            initializers,
        )
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        serialised: bytes = model.SerializeToString()
        return serialised
