"""Writes a linear layer with integer weights: in int8 for a CPU, and in float32 for CUDA."""

import numpy as np
from onnx import TensorProto

from fenlei.bundle import Device
from fenlei_training.export.builder import RUNTIME_DOMAIN, Array, GraphBuilder

_STEP, _ZERO = np.float32(1 / 127), np.uint8(128)


def add_dense(
    graph: GraphBuilder, device: Device, inputs: str, weight: Array, scales: Array
) -> str:
    """Add `inputs @ weight.T`."""
    return _add_product(graph, device, inputs, _levels(graph, weight, scales), scales)


def add_dense_gradient(
    graph: GraphBuilder, device: Device, gradient: str, weight: Array, scales: Array, span: Array
) -> str:
    """Add `gradient @ weight[span]`, from the integers that the layer itself stores."""
    levels = graph.add("Slice", _levels(graph, weight, scales), span[:1], span[1:], [1])
    scaled = graph.add("Mul", gradient, scales[slice(*span)])
    return _add_product(graph, device, scaled, graph.add("Transpose", levels), np.ones(1, "f4"))


def _levels(graph: GraphBuilder, weight: Array, scales: Array) -> str:
    return graph.constant(np.round(weight.T / scales).astype(np.int8))


def _add_product(
    graph: GraphBuilder, device: Device, inputs: str, levels: str, scales: Array
) -> str:
    if device == "cuda":  # It has no kernel for an integer product.
        floats = graph.add("Mul", graph.add("Cast", levels, to=TensorProto.FLOAT), scales)
        return graph.add("MatMul", inputs, floats)
    # Each token has its own scale. One for the whole batch would make an answer depend on it.
    largest = graph.add("ReduceMax", graph.add("Abs", inputs), axes=[-1])
    largest = graph.add("Max", largest, np.float32(1e-20))
    quantized = graph.add("QuantizeLinear", graph.add("Div", inputs, largest), _STEP, _ZERO)
    product = graph.add(
        "MatMulIntegerToFloat", quantized, levels, _STEP, scales, _ZERO, domain=RUNTIME_DOMAIN
    )
    return graph.add("Mul", product, largest)
