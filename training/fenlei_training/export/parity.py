"""Checks exported graphs against the network that they came from."""

from pathlib import Path

import numpy as np
import torch

from fenlei.devices import open_session
from fenlei.engine import pad_windows
from fenlei.errors import ModelError
from fenlei_training.export.served import OUTPUTS, Served

_TOLERANCE = 1e-3


def check_parity(graph: Path, served: Served, window: int) -> None:
    """On the CPU, for the CUDA graphs too, with other shapes than the one that was traced."""
    session = open_session(graph, "cpu", threads=1)
    random = np.random.default_rng(0)
    words = len(served.network.tables[0].weight)
    for lengths in ([1], [2], [window], [9, 1, 4], [1, 2, 3, 5, 8, 13, 21, 34, 34]):
        windows = [random.integers(1, words, length).tolist() for length in lengths]
        ids, sizes = pad_windows(windows)
        inputs = {"ids": ids, "lengths": sizes, "explain": np.arange(len(ids), dtype=np.int64) % 2}
        with torch.no_grad():
            truth = served(*map(torch.from_numpy, inputs.values()))
        outputs = session.run(None, {each.name: inputs[each.name] for each in session.get_inputs()})
        for name, actual, expected in zip(OUTPUTS, outputs, truth, strict=False):
            # Contributions pass through steep gates, which magnify rounding.
            tolerance = _TOLERANCE * (50 if name == "contributions" else 1)
            if not np.allclose(actual, expected.numpy(), rtol=tolerance, atol=tolerance):
                raise ModelError(
                    f"The exported graph differs from the network on texts of {lengths} tokens, "
                    "so nothing was saved. Install the versions in constraints.txt and train again."
                )
