"""Checks exported graphs against the network that they came from."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from onnxruntime import InferenceSession

from fenlei.bundle import Stage
from fenlei.errors import ModelError
from fenlei.inference.devices import open_session
from fenlei.inference.engine import Floats, pad_windows
from fenlei.inference.lookup_tables import compute_tables
from fenlei_training.export.explained import OUTPUTS, Explained

_TOLERANCE = 1e-3
_INT8_TOLERANCE = 0.5


def check_parity(stage: Stage, files: dict[str, bytes], network: Explained, words: int) -> None:
    """Run every graph on the CPU, with other shapes than the one that was traced."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        for name, content in files.items():
            (folder / name).write_bytes(content)
        weights = folder / stage.weights
        tables = compute_tables(folder / stage.tables, weights)
        for graphs in stage.graphs.values():
            for name in {graphs.for_device("cpu"), graphs.for_device("cuda")}:
                is_int8 = stage.has_subwords and name == graphs.cpu
                session = open_session(folder / name, weights, "cpu", is_int8=is_int8)
                _check(session, tables, network, words, stage.window, is_int8)


def _check(
    session: InferenceSession,
    tables: dict[str, Floats],
    network: Explained,
    words: int,
    window: int,
    is_int8: bool,
) -> None:
    random = np.random.default_rng(0)
    for lengths in ([1], [2], [window], [9, 1, 4], [1, 2, 3, 5, 8, 13, 21, 34, 34]):
        windows = [random.integers(1, words, min(length, window)).tolist() for length in lengths]
        ids, sizes = pad_windows(windows)
        inputs = {"ids": ids, "lengths": sizes, "explain": np.arange(len(ids), dtype=np.int64) % 2}
        with torch.no_grad():
            truth = network(*map(torch.from_numpy, inputs.values()))
        given: dict[str, object] = {**inputs, **tables}
        outputs = session.run(None, {each.name: given[each.name] for each in session.get_inputs()})
        for name, actual, expected in zip(OUTPUTS, outputs, truth, strict=False):
            # Contributions pass through steep gates, which magnify rounding.
            tolerance = _TOLERANCE * (50 if name == "contributions" else 1)
            if is_int8:  # Rounding moves every output, so only a gross fault can be told.
                tolerance = _INT8_TOLERANCE * (1 + float(expected.abs().max()))
            if not np.allclose(
                actual, expected.numpy(), rtol=0 if is_int8 else tolerance, atol=tolerance
            ):
                raise ModelError(
                    f"The exported graph differs from the network on texts of {lengths} tokens, "
                    "so nothing was saved. Install the versions in constraints.txt and train again."
                )
