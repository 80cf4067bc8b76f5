"""Turns the graph that torch traced into the one that a device runs best."""

from collections.abc import Callable

from onnx import GraphProto, NodeProto, helper, numpy_helper

from fenlei.bundle import Device
from fenlei_training.export.builder import RUNTIME_DOMAIN, GraphBuilder
from fenlei_training.export.convolution import (
    add_convolution,
    add_rectified_convolution,
    add_token_parts,
)
from fenlei_training.export.dense import add_dense, add_dense_gradient
from fenlei_training.export.explained import OUTPUTS
from fenlei_training.export.precomputing import Precomputer
from fenlei_training.export.recurrence import add_recurrence
from fenlei_training.export.shifting import add_shift
from fenlei_training.layers.tracing import DOMAIN


def lower(traced: GraphProto, device: Device, budget: int) -> GraphBuilder:
    """A graph whose outputs are named as in `OUTPUTS`."""
    graph = GraphBuilder(device)
    precomputer = Precomputer(graph, budget)
    names = {each.name: graph.constant(numpy_helper.to_array(each)) for each in traced.initializer}
    for node in traced.node:
        inputs = [names.get(name, name) for name in node.input]
        names.update(zip(node.output, _add(graph, precomputer, node, inputs), strict=True))
    for output, name in zip(traced.output, OUTPUTS, strict=False):
        graph.nodes.append(helper.make_node("Identity", [names[output.name]], [name]))
    return graph


def _add(
    graph: GraphBuilder, precomputer: Precomputer, node: NodeProto, inputs: list[str]
) -> list[str]:
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    if node.op_type == "Constant":
        return [graph.constant(numpy_helper.to_array(attributes["value"]))]
    if node.op_type == "Identity" or (node.op_type == "Concat" and len(inputs) == 1):
        return inputs
    if (node.domain, node.op_type) == (DOMAIN, "Convolution"):
        bias, *kernels = (graph.constants[name] for name in inputs[1:])
        return [add_convolution(graph, precomputer, inputs[0], kernels, bias)]
    if (node.domain, node.op_type) == (DOMAIN, "RectifiedConvolution"):
        bias, *kernels = (graph.constants[name] for name in inputs[2:])
        return [add_rectified_convolution(graph, precomputer, inputs[0], inputs[1], kernels, bias)]
    if (node.domain, node.op_type) == (DOMAIN, "TokenParts"):
        unfolded, vectors, gradient, kernel = inputs
        return [
            add_token_parts(graph, precomputer, vectors, gradient, graph.constants[kernel])
            or unfolded
        ]
    if node.domain == DOMAIN and node.op_type in ("Dense", "DenseGradient"):
        add: Callable[..., str] = add_dense if node.op_type == "Dense" else add_dense_gradient
        return [add(graph, graph.device, inputs[0], *map(graph.constants.get, inputs[1:]))]
    if node.domain == DOMAIN and node.op_type in ("Previous", "Next", "NextIds"):
        offset = -1 if node.op_type == "Previous" else 1
        return [add_shift(graph, inputs[0], offset, is_ids=node.op_type == "NextIds")]
    if (node.domain, node.op_type) == (DOMAIN, "Gelu"):
        return [graph.add("Gelu", *inputs, domain=RUNTIME_DOMAIN)]
    if (node.domain, node.op_type) == (DOMAIN, "Recurrence"):
        parameters = [graph.constants[name] for name in inputs[2:]]
        return [add_recurrence(graph, precomputer, inputs[0], inputs[1], parameters)]
    outputs = graph.add_several(len(node.output), node.op_type, *inputs, **attributes)
    if node.op_type == "Gather" and inputs[0] in graph.constants and not attributes.get("axis"):
        precomputer.note_lookup(outputs[0], graph.constants[inputs[0]], inputs[1])
    return outputs
