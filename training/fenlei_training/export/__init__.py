"""Exports a trained network as ONNX graphs, one for each job and device, and their weights."""

import io
import math
import warnings
from typing import NamedTuple

import onnx
import torch

from fenlei.bundle import Graphs, Job, name_by_content
from fenlei.inference.engine import pad_windows
from fenlei_training.export.builder import OPSET, Part
from fenlei_training.export.explained import OUTPUTS, Explained
from fenlei_training.export.lowering import lower
from fenlei_training.export.precomputing import PRECOMPUTE_BUDGET
from fenlei_training.export.weights import WeightsFile
from fenlei_training.layers.tracing import DOMAIN


class Exported(NamedTuple):
    weights: str
    tables: str
    graphs: dict[Job, Graphs]
    files: dict[str, bytes]
    has_matrix: bool


def export(network: Explained, budget: int = PRECOMPUTE_BUDGET) -> Exported:
    """Rounds the network's weights to half width, in place, which halves the file."""
    traced = _trace(network.cpu().half().float().eval())
    jobs: dict[Job, list[str]] = {
        "classify": OUTPUTS[:1],
        "attention": OUTPUTS[: len(traced.output)],
    }
    parts = _for_cpu(traced, jobs, budget)
    # Tables from the host would be copied for every run, so each graph on CUDA folds its own.
    on_cuda = lower(traced, "cuda", budget)
    parts |= {f"{job}-cuda": on_cuda.needed_for(outputs) for job, outputs in jobs.items()}
    weights = WeightsFile({k: v for part in parts.values() for k, v in part.constants.items()})
    weights_name = name_by_content("weights.bin", weights.content)
    files, names = {weights_name: weights.content}, {}
    for stem, part in parts.items():
        content = weights.serialise(weights_name, part)
        names[stem] = name_by_content(f"{stem}.onnx", content)
        files[names[stem]] = content
    graphs = {job: Graphs(cpu=names[job], cuda=names[f"{job}-cuda"]) for job in jobs}
    return Exported(weights_name, names["tables"], graphs, files, "matrix" in jobs["attention"])


def _for_cpu(traced: onnx.GraphProto, jobs: dict[Job, list[str]], budget: int) -> dict[str, Part]:
    """Tables that are not folded count against the budget too."""
    left = budget
    while True:
        graph = lower(traced, "cpu", left)
        parts = {str(job): graph.needed_for(outputs, graph.tables) for job, outputs in jobs.items()}
        used = {name: shape for part in parts.values() for name, shape in part.given.items()}
        sizes = {name: 4 * math.prod(shape) for name, shape in used.items()}
        room = budget - sum(sizes[name] for name in sizes.keys() & graph.constants.keys())
        if sum(sizes.values()) <= budget or room >= left:
            return parts | {"tables": graph.needed_for(sorted(used))}
        left = room


def _trace(network: Explained) -> onnx.GraphProto:
    example = (*map(torch.from_numpy, pad_windows([[1] * 7, [1] * 3])), torch.tensor([-1, 0]))
    buffer = io.BytesIO()
    # The tracer warns of what may not hold for other shapes; `check_parity` finds out.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            example,
            buffer,  # type: ignore[arg-type]
            input_names=["ids", "lengths", "explain"],
            dynamic_axes={
                "ids": {0: "batch", 1: "length"},
                "lengths": {0: "batch"},
                "explain": {0: "batch"},
            },
            opset_version=OPSET,
            custom_opsets={DOMAIN: 1},
            dynamo=False,  # The newer exporter fixes a recurrence's length.
        )
    return onnx.load_from_string(buffer.getvalue()).graph
