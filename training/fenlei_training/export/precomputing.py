"""Rewrites `Gather(E) @ W` as `Gather(E @ W)`.

`E @ W` is computed once, at load, so the file stays small and a layer that reads word
vectors becomes a table lookup.
"""

from typing import NamedTuple

import numpy as np

from fenlei_training.export.builder import Array, GraphBuilder

PRECOMPUTE_BUDGET = 320 * 2**20


class Lookup(NamedTuple):
    """A value that is `table[ids]`. The table's padding row is zero."""

    table: Array
    ids: str


class Precomputer:
    def __init__(self, graph: GraphBuilder, budget: int) -> None:
        self._graph = graph
        self._bytes_left = budget
        self._lookups: dict[str, Lookup] = {}
        # Maps a convolution's input and first kernel to each tap's gathered rows and their width.
        self.taps: dict[tuple[str, bytes], list[tuple[str, int]]] = {}

    def note_lookup(self, value: str, table: Array, ids: str) -> None:
        if table.ndim == 2 and not table[0].any():
            self._lookups[value] = Lookup(table, ids)
            self._graph.tables[self._graph.constant(table)] = table.shape

    def claim(self, value: str, columns: int) -> Lookup | None:
        """Reserve memory for `columns` more columns of the lookup behind `value`, if they fit."""
        lookup = self._lookups.get(value)
        if lookup is None or (cost := 4 * len(lookup.table) * columns) > self._bytes_left:
            return None
        self._bytes_left -= cost
        return lookup

    def gather(
        self, table: Array, ids: str, matrix: Array, bias: Array | None, at_padding: float = 0
    ) -> str:
        """Add `table[ids] @ matrix + bias`. If there is a bias, padding gives `at_padding`."""
        graph = self._graph
        if bias is None:
            return self._look_up(graph.add("MatMul", table, matrix), table, matrix, ids)
        # The bias and `at_padding` become rows of the matrix, so loading makes no second table.
        is_real = np.arange(len(table)) > 0
        choices = np.stack([is_real, ~is_real], axis=1).astype(np.float32)
        offsets = np.stack([bias, np.full_like(bias, at_padding)])
        wide = graph.add("Concat", table, choices, axis=1)
        tall = graph.add("Concat", matrix, offsets, axis=0)
        return self._look_up(graph.add("MatMul", wide, tall), table, matrix, ids)

    def _look_up(self, product: str, table: Array, matrix: Array, ids: str) -> str:
        self._graph.tables[product] = (len(table), matrix.shape[1])
        return self._graph.add("Gather", product, ids)
