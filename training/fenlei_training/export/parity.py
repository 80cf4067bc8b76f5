"""Checks exported graphs against the network that they came from."""

from pathlib import Path

import numpy as np
import torch

from fenlei.devices import open_session
from fenlei.engine import pad_windows
from fenlei.errors import ModelError
from fenlei_training.architectures.network import Network
from fenlei_training.calibration import Calibration

_TOLERANCE = 1e-3


def check_parity(graph: Path, network: Network, calibration: Calibration, window: int) -> None:
    """On the CPU, for the CUDA graphs too, with other shapes than the one that was traced."""
    session = open_session(graph, "cpu", threads=1)
    random = np.random.default_rng(0)
    words = len(network.tables[0].weight)
    for lengths in ([1], [2], [window], [9, 1, 4], [1, 2, 3, 5, 8, 13, 21, 34, 34]):
        windows = [random.integers(1, words, length).tolist() for length in lengths]
        ids, sizes = pad_windows(windows)
        with torch.no_grad():
            logits, *others = network(torch.from_numpy(ids), torch.from_numpy(sizes))
        outputs = session.run(None, {"ids": ids, "lengths": sizes})
        for actual, expected in zip(outputs, [calibration.apply(logits), *others], strict=False):
            if not np.allclose(actual, expected.numpy(), rtol=_TOLERANCE, atol=_TOLERANCE):
                raise ModelError(
                    f"The exported graph differs from the network on texts of {lengths} tokens, "
                    "so nothing was saved. Install the versions in constraints.txt and train again."
                )
