"""Writes graphs that keep their large constants in one shared file."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from fenlei_training.export.builder import OPSET, RUNTIME_DOMAIN, Array, Part
from fenlei_training.layers.rounding import round_rows, row_steps

_IR_VERSION = 8
_LARGEST_INLINE = 64
_ALIGNMENT = 64
_INPUTS = {
    "ids": (TensorProto.INT64, ["batch", "length"]),
    "lengths": (TensorProto.INT32, ["batch"]),
    "explain": (TensorProto.INT64, ["batch"]),
}


def _narrowed(array: Array) -> list[Array]:
    """One or two arrays whose product is exactly this one, in the fewest bytes."""
    if array.dtype == np.int8:
        return [array]
    if array.dtype != np.float32:
        return [array.astype(np.int32) if np.array_equal(array.astype(np.int32), array) else array]
    if array.ndim == 2 and array.shape[1] > 8 and np.array_equal(round_rows(array), array):
        steps = row_steps(array)
        return [(array / steps).astype(np.int8), steps]
    with np.errstate(over="ignore"):
        half = array.astype(np.float16)
    return [half if np.array_equal(half, array) else array]


class WeightsFile:
    """Holds each large constant once, as narrow as it can be without loss."""

    def __init__(self, constants: dict[str, Array]) -> None:
        content = bytearray()
        self._places: dict[str, list[tuple[int, Array]]] = {}
        for name, array in sorted(constants.items()):
            if array.size > _LARGEST_INLINE:
                self._places[name] = []
                for stored in _narrowed(array):
                    content += bytes(-len(content) % _ALIGNMENT)
                    self._places[name].append((len(content), stored))
                    content += stored.tobytes()
        self.content = bytes(content)

    def serialise(self, file_name: str, part: Part) -> bytes:
        initializers, widening = [], []
        for name, array in part.constants.items():
            if name not in self._places:
                initializers.append(numpy_helper.from_array(array, name))
                continue
            first, *steps = tensors = [
                _external(f"{name}_{index}", file_name, *place)
                for index, place in enumerate(self._places[name])
            ]
            initializers += tensors
            # ONNX Runtime folds these at load; DequantizeLinear would block the folding.
            cast, kind = (
                f"{name}_cast" if steps else name,
                helper.np_dtype_to_tensor_dtype(array.dtype),
            )
            widening.append(helper.make_node("Cast", [first.name], [cast], to=kind))
            widening += [helper.make_node("Mul", [cast, each.name], [name]) for each in steps]
        count = 3 if "contributions" in part.outputs else 2 if "logits" in part.outputs else 0
        declare = helper.make_tensor_value_info
        graph = helper.make_graph(
            widening + part.nodes,
            "fenlei",
            [declare(name, *_INPUTS[name]) for name in list(_INPUTS)[:count]]
            + [declare(name, TensorProto.FLOAT, shape) for name, shape in part.given.items()],
            [declare(name, TensorProto.FLOAT, shape) for name, shape in part.outputs.items()],
            initializers,
        )
        opsets = [helper.make_opsetid("", OPSET)]
        if any(node.domain == RUNTIME_DOMAIN for node in part.nodes):
            opsets.append(helper.make_opsetid(RUNTIME_DOMAIN, 1))
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        serialised: bytes = model.SerializeToString()
        return serialised


def _external(name: str, file_name: str, offset: int, stored: Array) -> TensorProto:
    tensor = TensorProto(
        name=name,
        dims=stored.shape,
        data_type=helper.np_dtype_to_tensor_dtype(stored.dtype),
        data_location=TensorProto.EXTERNAL,
    )
    for key, value in {"location": file_name, "offset": offset, "length": stored.nbytes}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor
