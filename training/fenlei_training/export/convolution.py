"""Exports a convolution without the Conv operator, which on CUDA plans again for every shape."""

import numpy as np

from fenlei_training.export.builder import Array, GraphBuilder
from fenlei_training.export.precomputing import Precomputer
from fenlei_training.layers.convolution import merge_kernels

_TO_THE_END = np.iinfo(np.int64).max


def add_rectified_convolution(
    graph: GraphBuilder,
    precomputer: Precomputer,
    vectors: str,
    mask: str,
    kernels: list[Array],
    bias: Array,
) -> str:
    # Padding looks up a row so negative that ReLU makes it zero, which saves applying the mask.
    if summed := _precompute(graph, precomputer, vectors, kernels, bias, at_padding=-1e30):
        return graph.add("Relu", summed)
    summed = add_convolution(graph, precomputer, vectors, kernels, bias)
    return graph.add("Mul", graph.add("Relu", summed), mask)


def add_convolution(
    graph: GraphBuilder, precomputer: Precomputer, vectors: str, kernels: list[Array], bias: Array
) -> str:
    if summed := _precompute(graph, precomputer, vectors, kernels, bias):
        return summed
    outputs = []
    for kernel, own_bias in zip(kernels, np.split(bias, len(kernels)), strict=True):
        width, inputs, filters = kernel.shape
        if summed := _precompute(graph, precomputer, vectors, [kernel], own_bias):
            outputs.append(summed)
        else:
            joined = graph.add("Concat", *_shifted(graph, vectors, np.float32(0), width), axis=2)
            product = graph.add("MatMul", joined, kernel.reshape(width * inputs, filters))
            outputs.append(graph.add("Add", product, own_bias))
    # Taps precomputed for a single kernel are incomplete, so `add_token_parts` must not use them.
    precomputer.taps.pop((vectors, kernels[0].tobytes()), None)
    return outputs[0] if len(outputs) == 1 else graph.add("Concat", *outputs, axis=2)


def add_token_parts(
    graph: GraphBuilder, precomputer: Precomputer, vectors: str, gradient: str, first_kernel: Array
) -> str | None:
    """Export `Convolution.attribute`, reusing the rows that a precomputed convolution gathered."""
    taps = precomputer.taps.get((vectors, first_kernel.tobytes()))
    if taps is None:
        return None
    widest, centre, parts = max(width for _, width in taps), (len(taps) - 1) // 2, []
    narrower = {widest: gradient}
    for index, (rows, width) in enumerate(taps):
        if width not in narrower:
            narrower[width] = graph.add("Slice", gradient, [widest - width], [widest], [2])
        of_window = graph.add("ReduceSum", graph.add("Mul", rows, narrower[width]), [2])
        reach = abs(index - centre)
        # Tap `index` of the window at t reads the token at t + index - centre.
        parts.append(
            _shifted(graph, of_window, np.float32(0), 2 * reach + 1)[reach + centre - index]
        )
    return graph.add("Sum", *parts)


def _trim_taps(kernel: Array) -> list[Array]:
    """Drop the first half of each outer tap if it is all zeros: only wider kernels reach there."""
    half, centre = kernel.shape[2] // 2, (len(kernel) - 1) // 2
    can_trim = kernel.shape[2] == 2 * half
    return [
        tap[:, half:] if can_trim and index != centre and not tap[:, :half].any() else tap
        for index, tap in enumerate(kernel)
    ]


def _precompute(
    graph: GraphBuilder,
    precomputer: Precomputer,
    vectors: str,
    kernels: list[Array],
    bias: Array,
    at_padding: float = 0,
) -> str | None:
    """Precompute one table per tap for all widths: a lookup's cost is mostly per row, not byte."""
    taps = _trim_taps(merge_kernels(kernels, max(map(len, kernels))))
    lookup = precomputer.claim(vectors, sum(tap.shape[1] for tap in taps))
    if lookup is None:
        return None
    whole: list[str] = []
    halves: list[str] = []
    looked_up = precomputer.taps[vectors, kernels[0].tobytes()] = []
    for ids, tap in zip(_shifted(graph, lookup.ids, np.int64(0), len(taps)), taps, strict=True):
        is_centre = ids == lookup.ids
        rows = precomputer.gather(lookup.table, ids, tap, bias if is_centre else None, at_padding)
        looked_up.append((rows, tap.shape[1]))
        (whole if tap.shape[1] == len(bias) else halves).append(rows)
    if halves:
        outer = graph.add("Sum", *halves)
        whole.append(graph.add("Concat", graph.add("Mul", outer, np.float32(0)), outer, axis=2))
    return graph.add("Sum", *whole)


def _shifted(graph: GraphBuilder, value: str, zero: np.generic, width: int) -> list[str]:
    """Return `value` shifted along axis 1 once for each tap of the window."""
    # Pad has no CUDA kernel for integers.
    edge = graph.add("Mul", graph.add("Slice", value, [0], [1], [1]), zero)
    before, after = (width - 1) // 2, width // 2
    padded = graph.add("Concat", *[edge] * before, value, *[edge] * after, axis=1)
    return [
        value
        if tap == before
        else graph.add("Slice", padded, [tap], [tap + 1 - width or _TO_THE_END], [1])
        for tap in range(width)
    ]
