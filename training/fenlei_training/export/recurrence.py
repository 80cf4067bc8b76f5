"""Exports an LSTM as the LSTM operator or, on a CPU, as a Scan over precomputed inputs."""

from typing import NamedTuple

import numpy as np
from onnx import GraphProto, TensorProto, helper

from fenlei_training.export.builder import Array, GraphBuilder
from fenlei_training.export.precomputing import Lookup, Precomputer

# Each step of a Scan has overhead. With fewer input weights, precomputing does not repay it.
_MIN_WEIGHTS_TO_PRECOMPUTE = 150_000


class Cell(NamedTuple):
    """One direction's parameters, with the gates in ONNX's order: input, output, forget, cell."""

    input_weights: Array  # [4 * units, inputs]
    state_weights: Array  # [4 * units, units]
    input_bias: Array
    state_bias: Array


def add_recurrence(
    graph: GraphBuilder,
    precomputer: Precomputer,
    vectors: str,
    lengths: str,
    parameters: list[Array],
) -> str:
    cells = _read_cells(parameters)
    # On CUDA, cuDNN's LSTM beats a loop of small kernels.
    if graph.device == "cpu" and cells[0].input_weights.size >= _MIN_WEIGHTS_TO_PRECOMPUTE:
        lookup = precomputer.claim(vectors, sum(len(cell.input_bias) for cell in cells))
        if lookup is not None:
            return _add_scan(graph, precomputer, lookup, cells)
    return _add_lstm(graph, vectors, lengths, cells)


def _read_cells(parameters: list[Array]) -> list[Cell]:
    """Reorder torch's parameters, whose gates are input, forget, cell, output."""
    reordered = [
        np.concatenate([np.split(each, 4)[at] for at in (0, 3, 1, 2)]) for each in parameters
    ]
    return [Cell(*reordered[start : start + 4]) for start in range(0, len(reordered), 4)]


def _add_lstm(graph: GraphBuilder, vectors: str, lengths: str, cells: list[Cell]) -> str:
    input_weights, state_weights, input_bias, state_bias = map(np.stack, zip(*cells, strict=True))
    units = state_weights.shape[2]
    states = graph.add(
        "LSTM",
        graph.add("Transpose", vectors, perm=[1, 0, 2]),
        input_weights,
        state_weights,
        np.concatenate([input_bias, state_bias], axis=1),
        lengths,
        hidden_size=units,
        direction="bidirectional" if len(cells) == 2 else "forward",
    )  # [length, directions, batch, units]
    by_text = graph.add("Transpose", states, perm=[2, 0, 1, 3])
    return graph.add("Reshape", by_text, [0, 0, len(cells) * units])


def _add_scan(
    graph: GraphBuilder, precomputer: Precomputer, lookup: Lookup, cells: list[Cell]
) -> str:
    """Add a Scan. It needs no mask: padding has zero input and bias, so a zero state stays zero."""
    units = cells[0].state_weights.shape[1]
    by_position = graph.add("Transpose", lookup.ids, perm=[1, 0])
    first = graph.add("Cast", graph.add("Slice", lookup.ids, [0], [1], [1]), to=TensorProto.FLOAT)
    zeros = graph.add("Mul", first, np.zeros((1, units), np.float32))
    states = []
    for backward, cell in enumerate(cells):
        bias = cell.input_bias + cell.state_bias
        *_, outputs = graph.add_several(
            3,
            "Scan",
            zeros,
            zeros,
            precomputer.gather(lookup.table, by_position, cell.input_weights.T, bias),
            body=_step(graph, cell, f"step{len(graph.nodes)}_"),
            num_scan_inputs=1,
            scan_input_directions=[backward],
            scan_output_directions=[backward],
        )
        states.append(outputs)  # [length, batch, units]
    return graph.add("Transpose", graph.add("Concat", *states, axis=2), perm=[1, 0, 2])


def _step(outer: GraphBuilder, cell: Cell, prefix: str) -> GraphProto:
    step = GraphBuilder(outer.device, prefix)
    inputs = hidden, memory, projected = [prefix + name for name in ("hidden", "memory", "input")]
    gates = step.add("Gemm", hidden, outer.constant(cell.state_weights.T), projected)
    *opened, candidate = step.add_several(4, "Split", gates, axis=1)
    admit, emit, keep = (step.add("Sigmoid", gate) for gate in opened)
    admitted = step.add("Mul", admit, step.add("Tanh", candidate))
    memory = step.add("Add", step.add("Mul", keep, memory), admitted)
    hidden = step.add("Mul", emit, step.add("Tanh", memory))
    outputs = [hidden, memory, step.add("Identity", hidden)]
    taken, given = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
        for names in (inputs, outputs)
    )
    return helper.make_graph(step.nodes, prefix, taken, given)
