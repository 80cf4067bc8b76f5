"""ONNX agrees with torch in every form that a graph can take, and CUDA's forms can run there."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto

from fenlei.bundle import read_manifest
from fenlei.errors import ModelError
from fenlei.inference.devices import open_session
from fenlei.inference.engine import pad_windows
from fenlei.inference.lookup_tables import compute_tables
from fenlei_training.architectures import ARCHITECTURES
from fenlei_training.export import export
from fenlei_training.export.explained import Explained
from fenlei_training.export.parity import check_parity
from fenlei_training.export.precomputing import PRECOMPUTE_BUDGET
from fenlei_training.fitting.calibration import Calibration
from tests.helpers.networks import random_network

WORDS, WIDTH = 101, 300
FLOAT, HALF, INT32, INT64, BOOL = map(
    TensorProto.DataType.Value, ("FLOAT", "FLOAT16", "INT32", "INT64", "BOOL")
)

# Operators that have a CUDA kernel at opset 17, with the types of their first input. The list is
# our own because asking ONNX Runtime for its list needs an NVIDIA driver.
CUDA_KERNELS = {
    **dict.fromkeys(
        ["Add", "Sub", "Mul", "Div", "Greater", "Less", "Equal", "Mod"], (FLOAT, INT32, INT64)
    ),
    **dict.fromkeys(["Concat", "Gather", "Reshape", "Slice", "Split", "Transpose"], (FLOAT, INT64)),
    **dict.fromkeys(["Identity", "Squeeze", "Unsqueeze"], (FLOAT, INT32, INT64)),
    **dict.fromkeys(["Gemm", "LSTM", "MatMul", "ReduceMax", "ReduceSum", "Sum"], (FLOAT,)),
    **dict.fromkeys(["Abs", "CumSum", "Exp", "Floor", "Max", "Relu", "Softmax", "Tanh"], (FLOAT,)),
    **dict.fromkeys(["ArgMax", "Log", "Pad", "Reciprocal", "Sqrt"], (FLOAT,)),
    "Clip": (FLOAT, INT64),
    "Where": (BOOL,),
    "Cast": (FLOAT, HALF, TensorProto.INT8, INT32, INT64, BOOL),
}


WORD_NETWORKS = [name for name, each in ARCHITECTURES.items() if not each.is_slow]


def untrained(name):
    """Wide enough that a recurrence is worth folding."""
    sizes = {"units": 128} if "units" in ARCHITECTURES[name].settings.model_fields else {}
    return random_network(name, WORDS, WIDTH, **sizes)


@pytest.fixture(
    scope="module",
    params=[(name, budget) for name in WORD_NETWORKS for budget in (PRECOMPUTE_BUDGET, 100_000)],
    ids=str,
)
def exported(request, tmp_path_factory):
    name, budget = request.param
    network, folder = untrained(name), tmp_path_factory.mktemp("export")
    network = Explained(network, Calibration(1.5, torch.arange(5) / 10))
    result = export(network, budget)
    for file, content in result.files.items():
        (folder / file).write_bytes(content)
    return network, folder, result, budget


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_onnx_agrees_with_torch_on_shapes_that_export_never_saw(exported, device):
    network, folder, result, _ = exported
    weights, graphs = folder / result.weights, result.graphs.values()
    sessions = [open_session(folder / each.for_device(device), weights, "cpu") for each in graphs]
    tables = compute_tables(folder / result.tables, weights)
    random = np.random.default_rng(1)
    for count, longest in [(1, 1), (1, 300), (3, 2), (17, 6), (70, 41)]:
        lengths = random.integers(1, longest + 1, count)
        ids, sizes = pad_windows([random.integers(1, WORDS, n).tolist() for n in lengths])
        inputs = {"ids": ids, "lengths": sizes, "explain": random.integers(-1, 5, count)}
        with torch.no_grad():
            logits, *details = network(*map(torch.from_numpy, inputs.values()))
        for session in sessions:
            outputs = session.run(
                None, {i.name: (inputs | tables)[i.name] for i in session.get_inputs()}
            )
            np.testing.assert_allclose(outputs[0], logits.numpy(), atol=1e-4)
            for actual, expected in zip(outputs[1:], details, strict=False):
                np.testing.assert_allclose(actual, expected.numpy(), atol=1e-3)
                assert not actual[ids == 0].any()


def test_graphs_for_cuda_use_only_operators_and_types_that_have_cuda_kernels(exported):
    _, folder, result, _ = exported
    for each in result.graphs.values():
        model = onnx.load(folder / each.for_device("cuda"))
        assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 17)]
        graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
        types = {
            value.name: value.type.tensor_type.elem_type
            for value in (*graph.input, *graph.value_info)
        }
        types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
        for node in graph.node:
            assert types[node.input[0]] in CUDA_KERNELS.get(node.op_type, ()), node


def test_both_graphs_share_tables_that_are_within_the_budget(exported):
    _, folder, result, budget = exported
    tables = compute_tables(folder / result.tables, folder / result.weights)
    # A word table is needed whatever the budget.
    folded = [each for name, each in tables.items() if not name.startswith("c")]
    assert not folded or sum(each.nbytes for each in tables.values()) <= budget
    assert folded or budget < PRECOMPUTE_BUDGET
    for graphs in result.graphs.values():
        graph = onnx.load(folder / graphs.cpu).graph
        assert tables.keys() & {each.name for each in graph.input}
        assert not tables.keys() & {name for node in graph.node for name in node.output}


def test_export_fails_when_onnx_and_torch_differ(exported):
    network, _, result, _ = exported
    stage, words = (
        SimpleNamespace(**result._asdict(), window=40, has_subwords=False),
        len(network.network.tables[0].weight),
    )
    check_parity(stage, result.files, network, words)
    with pytest.raises(ModelError, match="differs"):
        check_parity(stage, result.files, Explained(network.network, Calibration(1.6)), words)


def test_classify_does_not_pay_for_explanations(model_folder):
    graphs = read_manifest(model_folder).graphs
    plain, explaining = (
        onnx.load(model_folder / graphs[job].cpu).graph for job in ("classify", "attention")
    )
    assert [output.name for output in plain.output] == ["logits"]
    assert len(plain.node) < len(explaining.node)
