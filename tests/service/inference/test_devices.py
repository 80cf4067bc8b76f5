import os
import sys

import onnxruntime
import pytest

from fenlei import Classifier
from fenlei.bundle import read_manifest
from fenlei.inference.cores import usable_cores
from fenlei.inference.devices import explain_cuda_failure, open_session
from tests.helpers.devices import on_each_device, without_gpu
from tests.helpers.samples import make_reviews
from tests.helpers.servers import assert_refused, run, serving


@pytest.fixture
def driver_only(tmp_path):
    """An environment in which nvidia-smi works, as it does with a driver but no CUDA libraries."""
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\necho 'GPU 0: a stand-in'\n", "utf-8")
    program.chmod(0o755)
    return {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}


@without_gpu
def test_cuda_refuses_to_start_without_a_gpu(models_folder):
    assert_refused(run("serve", models_folder, "--port", 0, FENLEI_DEVICE="cuda"), "no NVIDIA GPU")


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


@on_each_device
def test_a_device_gives_the_answers_of_the_cpu(device, model, model_folder):
    loaded = Classifier.load(model_folder, device)
    assert loaded.device == device
    texts = [text for text, _ in make_reviews(300, seed=3)] + ["tasty soup " * 500]
    alone = [loaded.attention([text])[0] for text in texts]
    # A transformer runs in int8 on a CPU, and in float32 on CUDA.
    across_devices = 0.05 if model.has_transformer and device == "cuda" else 1e-4
    for on_cpu, together, one in zip(
        model.attention(texts), loaded.attention(texts), alone, strict=True
    ):
        for other, tolerance in ((on_cpu, across_devices), (one, 1e-4)):
            assert other.score == pytest.approx(together.score, abs=tolerance)
            weights = [token.weight for token in together.tokens]
            assert [token.weight for token in other.tokens] == pytest.approx(weights, abs=tolerance)


@on_each_device
def test_every_node_of_the_cuda_graphs_runs_on_the_device(device, model_folder):
    stages = read_manifest(model_folder).stages
    for stage, graphs in [(own, each) for own in stages for each in own.graphs.values()]:
        weights = model_folder / stage.weights
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        session = open_session(model_folder / graphs.for_device("cuda"), weights, device, options)
        placed = {part.ep_name for part in session.get_provider_graph_assignment_info()}
        assert placed == {f"{device.upper()}ExecutionProvider"}
