"""Exports a shift along the positions of a text, which fills with zeros."""

import numpy as np

from fenlei_training.export.builder import GraphBuilder

_TO_THE_END = np.iinfo(np.int64).max


def add_shift(graph: GraphBuilder, value: str, offset: int, is_ids: bool = False) -> str:
    """Put at each position what is `offset` later in ids, or in floats [batch, length, width]."""
    if not offset:
        return value
    if graph.device == "cpu":
        rest = [] if is_ids else [0]
        return graph.add("Pad", value, [0, -offset, *rest, 0, offset, *rest])
    # Pad has no CUDA kernel for integers.
    zero = np.int64(0) if is_ids else np.float32(0)
    edge = [graph.add("Mul", graph.add("Slice", value, [0], [1], [1]), zero)] * abs(offset)
    padded = graph.add("Concat", *([value, *edge] if offset > 0 else [*edge, value]), axis=1)
    start, end = (offset, _TO_THE_END) if offset > 0 else (0, offset)
    return graph.add("Slice", padded, [start], [end], [1])
