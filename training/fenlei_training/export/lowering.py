"""Turns the graph that torch traced into the one that a device runs best."""

import numpy as np
from onnx import GraphProto, NodeProto, helper, numpy_helper

from fenlei.bundle import Device
from fenlei_training.calibration import Calibration
from fenlei_training.export.builder import GraphBuilder
from fenlei_training.export.convolution import add_convolution, add_rectified_convolution
from fenlei_training.export.folding import Folder
from fenlei_training.export.recurrence import add_recurrence
from fenlei_training.layers.tracing import DOMAIN

OUTPUTS = ["logits", "weights", "matrix"]


def lower(traced: GraphProto, device: Device, calibration: Calibration, budget: int) -> GraphBuilder:
    """A graph whose outputs are named as in `OUTPUTS`."""
    graph = GraphBuilder()
    folder = Folder(graph, budget)
    names = {each.name: graph.constant(numpy_helper.to_array(each)) for each in traced.initializer}
    for node in traced.node:
        inputs = [names.get(name, name) for name in node.input]
        names.update(zip(node.output, _add(graph, folder, node, inputs, device), strict=True))
    logits, *others = (names[output.name] for output in traced.output)
    logits = graph.add("Mul", logits, np.float32(calibration.scale))
    if calibration.bias.any():
        logits = graph.add("Add", logits, calibration.bias.numpy())
    for value, name in zip([logits, *others], OUTPUTS, strict=False):
        graph.nodes.append(helper.make_node("Identity", [value], [name]))
    return graph


def _add(
    graph: GraphBuilder, folder: Folder, node: NodeProto, inputs: list[str], device: Device
) -> list[str]:
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    if node.op_type == "Constant":
        return [graph.constant(numpy_helper.to_array(attributes["value"]))]
    if node.op_type == "Identity":
        return inputs
    if (node.domain, node.op_type) == (DOMAIN, "Convolution"):
        bias, *kernels = (graph.constants[name] for name in inputs[1:])
        return [add_convolution(graph, folder, inputs[0], kernels, bias)]
    if (node.domain, node.op_type) == (DOMAIN, "RectifiedConvolution"):
        bias, *kernels = (graph.constants[name] for name in inputs[2:])
        return [add_rectified_convolution(graph, folder, inputs[0], inputs[1], kernels, bias)]
    if (node.domain, node.op_type) == (DOMAIN, "Recurrence"):
        parameters = [graph.constants[name] for name in inputs[2:]]
        return [add_recurrence(graph, folder, inputs[0], inputs[1], parameters, device)]
    outputs = graph.add_several(len(node.output), node.op_type, *inputs, **attributes)
    if node.op_type == "Gather" and inputs[0] in graph.constants and not attributes.get("axis"):
        folder.note_lookup(outputs[0], graph.constants[inputs[0]], inputs[1])
    return outputs
