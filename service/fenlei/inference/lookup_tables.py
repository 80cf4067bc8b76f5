"""Precomputes a model's large lookup tables once, so that its CPU graphs can share them."""

from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from fenlei.inference.devices import open_session


def compute_tables(graph: Path, weights: Path) -> dict[str, NDArray[np.float32]]:
    options = onnxruntime.SessionOptions()
    # Constant folding would compute the tables twice, and an arena would keep that memory.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.disable_prepacking", "1")
    session = open_session(graph, weights, "cpu", options)
    # NumPy asks the system for huge pages, which make scattered lookups faster.
    tables = {each.name: np.empty(each.shape, np.float32) for each in session.get_outputs()}
    binding = session.io_binding()
    for name, table in tables.items():
        binding.bind_output(name, "cpu", 0, table.dtype, table.shape, table.ctypes.data)
    session.run_with_iobinding(binding)
    return tables
