"""A convolution without the Conv operator, which on CUDA plans anew for every shape."""

import numpy as np

from fenlei_training.export.builder import Array, GraphBuilder
from fenlei_training.export.folding import Folder

_TO_THE_END = np.iinfo(np.int64).max


def add_convolution(
    graph: GraphBuilder, folder: Folder, vectors: str, kernel: Array, bias: Array
) -> str:
    width, inputs, filters = kernel.shape
    lookup = folder.claim(vectors, width * filters)
    if lookup is None:
        joined = graph.add("Concat", *_shifted(graph, vectors, np.float32(0), width), axis=2)
        product = graph.add("MatMul", joined, kernel.reshape(width * inputs, filters))
        return graph.add("Add", product, bias)
    centre = (width - 1) // 2
    rows = [
        folder.gather(lookup.table, ids, kernel[tap], bias if tap == centre else None)
        for tap, ids in enumerate(_shifted(graph, lookup.ids, np.int64(0), width))
    ]
    return graph.add("Sum", *rows)


def _shifted(graph: GraphBuilder, value: str, zero: np.generic, width: int) -> list[str]:
    """The value as each tap of the window sees it, along axis 1."""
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
