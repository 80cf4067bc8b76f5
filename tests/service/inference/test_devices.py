import copy
import os
import sys

import onnxruntime
import pytest
import torch

from fenlei import Classifier
from fenlei.bundle import read_manifest
from fenlei.errors import DeviceError, SettingError
from fenlei.inference.cores import usable_cores
from fenlei.inference.devices import explain_cuda_failure, has_nvidia_gpu, open_session
from fenlei_training.architectures import ARCHITECTURES
from fenlei_training.fitting.devices import choose_device, explaining_out_of_memory
from fenlei_training.layers.recurrence import Recurrence
from tests.helpers.samples import make_reviews
from tests.helpers.servers import assert_refused, run, serving

without_gpu = pytest.mark.skipif(has_nvidia_gpu(), reason="needs a machine with no NVIDIA GPU")
# Running a GPU test on the CPU too keeps it working where there is no GPU.
on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
)


@pytest.fixture
def driver_only(tmp_path):
    """An environment in which nvidia-smi works, as it does with a driver but no CUDA libraries."""
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\necho 'GPU 0: a stand-in'\n", "utf-8")
    program.chmod(0o755)
    return {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}


@without_gpu
def test_cuda_refuses_to_start_without_a_gpu(models_folder, reviews, tmp_path):
    assert_refused(run("serve", models_folder, "--port", 0, FENLEI_DEVICE="cuda"), "no NVIDIA GPU")
    assert_refused(run("train", reviews, "--out", tmp_path, "--device", "cuda"), "no NVIDIA GPU")


@without_gpu
def test_a_driver_without_libraries_gets_the_install_command(models_folder, driver_only):
    command = 'pip install "onnxruntime-gpu[cuda,cudnn]'
    assert_refused(
        run("serve", models_folder, "--port", 0, "--device", "cuda", **driver_only), command
    )
    with serving(models_folder / "mwmpcnn", **driver_only) as server:
        assert command in server.log
        assert "on device cpu" in server.log
        assert server.client.get("/models").json()["models"][0]["device"] == "cpu"
        assert server.ask("/classify", text="soup")["label"] == "food"
    done = run("predict", models_folder / "mwmpcnn", "-", stdin="soup", **driver_only)
    assert (len(done.stdout.splitlines()), command in done.stderr) == (2, True)


def test_telemetry_is_off_before_onnx_runtime_is_imported():
    code = "import fenlei, os, sys\n"
    code += "print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    assert (
        run("-c", code, program=[sys.executable], ORT_DISABLE_TELEMETRY="0").stdout == "1 False\n"
    )


@pytest.mark.parametrize(
    ("files", "limit"),
    [
        ({"cpu.max": "100000 100000\n"}, 1),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
    ],
)
def test_threads_follow_the_containers_limit(tmp_path, files, limit):
    unlimited = usable_cores(tmp_path)
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content, "utf-8")
    assert usable_cores(tmp_path) == (limit or unlimited)


def from_onnx_runtime(cause):
    signature = "cuda_call.cc:129 std::conditional_t<THRW, void> CudaCall(ERRTYPE, const char*); "
    return f"{signature * 9}{cause} ; GPU=0 ; hostname=driver-host ; file=cuda_provider.cc"


REMEDIES = {
    "libraries": "pip install",
    "driver": "Install NVIDIA's driver",
    "memory": "too little free memory",
    "card": "not supported",
    "hidden": "CUDA_VISIBLE_DEVICES",
    "other": "reports no error",
}


@pytest.mark.parametrize("wrap", [from_onnx_runtime, "{}\nCompile with device assertions.".format])
@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("driver", "CUDA failure 35: CUDA driver version is insufficient for CUDA runtime version"),
        ("memory", "CUDA failure 2: out of memory"),
        ("memory", "CUBLAS failure 3: CUBLAS_STATUS_ALLOC_FAILED"),
        ("memory", "Failed to allocate memory for requested buffer of size 512"),
        ("card", "CUDA failure 209: no kernel image is available for execution on the device"),
        ("card", "CUDA error: no kernel image is available for execution on the device"),
        ("hidden", "CUDA failure 100: no CUDA-capable device is detected"),
        ("libraries", "Failed to load library: libcublas.so.13: cannot open shared object file"),
        ("other", "CUDA failure 999: unknown error"),
    ],
)
def test_a_cuda_failure_gets_its_cause_and_only_its_own_remedy(monkeypatch, wrap, kind, cause):
    monkeypatch.setattr("fenlei.inference.devices.has_nvidia_gpu", lambda: True)
    message = explain_cuda_failure(RuntimeError(wrap(cause)))
    assert message.startswith(f"{cause}. ")
    assert [name for name, remedy in REMEDIES.items() if remedy in message] == [kind]


@pytest.mark.parametrize("asked", ["cuda:0", "gpu", "CPU", ""])
def test_training_refuses_an_unknown_device(asked):
    with pytest.raises(SettingError, match="auto, cuda or cpu"):
        choose_device(asked)


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        (RuntimeError("CUDA error: no kernel image is available"), "not supported"),
        (RuntimeError("The NVIDIA driver on your system is too old"), "580 or later"),
        (AssertionError("Torch not compiled with CUDA enabled"), "CUDA build of torch"),
    ],
)
def test_training_avoids_a_gpu_on_which_an_operation_fails(monkeypatch, caplog, error, remedy):
    def fail(*_, **__):
        raise error

    for module in ("fenlei", "fenlei_training"):
        monkeypatch.setattr(f"{module}.devices.has_nvidia_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    assert choose_device("auto").type == "cpu"
    assert remedy in caplog.text
    with pytest.raises(DeviceError, match=remedy):
        choose_device("cuda")


def test_only_running_out_of_memory_is_explained_as_that():
    for error in (torch.OutOfMemoryError(), RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")):
        with pytest.raises(DeviceError, match="--device cpu"), explaining_out_of_memory():
            raise error
    with pytest.raises(RuntimeError, match="shapes"), explaining_out_of_memory():
        raise RuntimeError("The shapes do not match")


def skip_unless_torch_has(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA build of torch")


@on_each_device
def test_a_copy_of_an_lstm_flattens_its_weights(device, monkeypatch):
    skip_unless_torch_has(device)
    layer, flatten, flattened = Recurrence(4, 3).to(device), torch.nn.LSTM.flatten_parameters, []
    monkeypatch.setattr(
        torch.nn.LSTM, "flatten_parameters", lambda cell: flattened.append(cell) or flatten(cell)
    )
    copied = copy.deepcopy(torch.nn.Sequential(layer))[0]
    assert flattened == list(copied.cells)
    inputs = torch.randn(2, 5, 4, device=device), torch.tensor([5, 5], device=device)
    torch.testing.assert_close(copied(*inputs), layer(*inputs))


@on_each_device
def test_a_device_gives_the_answers_of_the_cpu(device, model, model_folder):
    loaded = Classifier.load(model_folder, device)
    assert loaded.device == device
    texts = [text for text, _ in make_reviews(300, seed=3)] + ["tasty soup " * 500]
    alone = [loaded.attention([text])[0] for text in texts]
    for expected, *others in zip(
        model.attention(texts), loaded.attention(texts), alone, strict=True
    ):
        for other in others:
            assert other.score == pytest.approx(expected.score, abs=1e-4)
            weights = [token.weight for token in expected.tokens]
            assert [token.weight for token in other.tokens] == pytest.approx(weights, abs=1e-4)


@on_each_device
def test_every_node_of_the_cuda_graphs_runs_on_the_device(device, model_folder):
    manifest = read_manifest(model_folder)
    weights = model_folder / manifest.weights
    for graphs in manifest.graphs.values():
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        session = open_session(model_folder / graphs.for_device("cuda"), weights, device, options)
        placed = {part.ep_name for part in session.get_provider_graph_assignment_info()}
        assert placed == {f"{device.upper()}ExecutionProvider"}


@on_each_device
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_training_on_a_device(device, architecture, fenlei, reviews, tmp_path):
    skip_unless_torch_has(device)
    config, out = tmp_path / "quick.toml", tmp_path / "model"
    own = 'pretrained = "none"' if architecture == "blend" else ""
    config.write_text(f"epochs = 6\nwindow = 64\nvector_width = 32\n{own}", "utf-8")
    options = ("--arch", architecture, "--config", config, "--device", device)
    fenlei("train", reviews, "--out", out, *options)
    assert read_manifest(out).training["device"] == device
    texts, labels = zip(*make_reviews(100, seed=3), strict=True)
    results = Classifier.load(out, device).classify(texts)
    assert sum(each.label == label for each, label in zip(results, labels, strict=True)) > 90
