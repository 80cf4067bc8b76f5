"""Exports a convolution without the Conv operator, which on CUDA plans again for every shape."""

import numpy as np

from fenlei_training.export.builder import Array, GraphBuilder
from fenlei_training.export.precomputing import Precomputer
from fenlei_training.export.shifting import add_shift
from fenlei_training.layers.convolution import merge_kernels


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
            shifted = (add_shift(graph, vectors, tap - (width - 1) // 2) for tap in range(width))
            joined = graph.add("Concat", *shifted, axis=2)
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
        # Tap `index` of the window at t reads the token at t + index - centre.
        parts.append(add_shift(graph, of_window, centre - index))
    return graph.add("Sum", *parts)


def _trim_taps(kernel: Array) -> list[Array]:
    """Drop the first half of each outer tap if it is all zeros: only wider kernels reach there.

    It saves memory, but with a single such tap, restoring the zeros costs too much time.
    """
    half, centre = kernel.shape[2] // 2, (len(kernel) - 1) // 2
    trimmed = [at for at, tap in enumerate(kernel) if at != centre and not tap[:, :half].any()]
    if len(trimmed) < 2 or kernel.shape[2] % 2:
        return list(kernel)
    return [tap[:, half:] if at in trimmed else tap for at, tap in enumerate(kernel)]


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
    for offset, tap in enumerate(taps, -((len(taps) - 1) // 2)):
        ids = add_shift(graph, lookup.ids, offset, is_ids=True)
        rows = precomputer.gather(lookup.table, ids, tap, None if offset else bias, at_padding)
        looked_up.append((rows, tap.shape[1]))
        (whole if tap.shape[1] == len(bias) else halves).append(rows)
    if halves:
        whole.append(graph.add("Pad", graph.add("Sum", *halves), [0, 0, len(bias) // 2, 0, 0, 0]))
    return graph.add("Sum", *whole) if len(whole) > 1 else whole[0]
