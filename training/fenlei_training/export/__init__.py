"""Exports a trained network as ONNX graphs, one for each job and device, and their weights."""

import io
import warnings
from typing import NamedTuple

import onnx
import torch

from fenlei.bundle import Device, Graphs, Job, name_by_content
from fenlei.engine import pad_windows
from fenlei_training.export.builder import OPSET
from fenlei_training.export.folding import FOLDING_BUDGET
from fenlei_training.export.lowering import lower
from fenlei_training.export.served import OUTPUTS, Served
from fenlei_training.export.weights import WeightsFile
from fenlei_training.layers.tracing import DOMAIN

_DEVICES: tuple[Device, ...] = ("cpu", "cuda")


class Exported(NamedTuple):
    weights: str
    graphs: dict[Job, Graphs]
    files: dict[str, bytes]
    has_matrix: bool


def export(network: Served, budget: int = FOLDING_BUDGET) -> Exported:
    """Rounds the network's weights to half width, in place, which halves the file."""
    traced = _trace(network.cpu().half().float().eval())
    lowered = {device: lower(traced, device, budget) for device in _DEVICES}
    jobs: dict[Job, list[str]] = {
        "classify": OUTPUTS[:1],
        "attention": OUTPUTS[: len(traced.output)],
    }
    parts = {
        (job, device): lowered[device].needed_for(outputs)
        for job, outputs in jobs.items()
        for device in _DEVICES
    }
    weights = WeightsFile({name: each for _, used in parts.values() for name, each in used.items()})
    weights_name = name_by_content("weights.bin", weights.content)
    exported = Exported(
        weights_name, {}, {weights_name: weights.content}, "matrix" in jobs["attention"]
    )
    for job, outputs in jobs.items():
        cpu, cuda = (
            weights.serialise(weights_name, *parts[job, each], outputs) for each in _DEVICES
        )
        graphs = exported.graphs[job] = Graphs(cpu=name_by_content(f"{job}.onnx", cpu))
        exported.files[graphs.cpu] = cpu
        if cuda != cpu:
            graphs.cuda = name_by_content(f"{job}-cuda.onnx", cuda)
            exported.files[graphs.cuda] = cuda
    return exported


def _trace(network: Served) -> onnx.GraphProto:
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
