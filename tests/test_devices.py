import os
import sys

import onnxruntime
import pytest
import torch
from samples import make_reviews
from servers import assert_refused, run, serving

from fenlei import Classifier
from fenlei.bundle import read_manifest
from fenlei.cores import usable_cores
from fenlei.devices import has_nvidia_gpu, open_session
from fenlei_training.architectures import ARCHITECTURES

without_gpu = pytest.mark.skipif(has_nvidia_gpu(), reason="needs a machine with no NVIDIA GPU")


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


@pytest.mark.gpu
def test_cuda_gives_the_answers_of_the_cpu(model, model_folder):
    on_gpu = Classifier.load(model_folder)
    assert on_gpu.device == "cuda"
    texts = [text for text, _ in make_reviews(300, seed=3)] + ["tasty soup " * 500]
    alone = [on_gpu.attention([text])[0] for text in texts]
    for expected, *others in zip(
        model.attention(texts), on_gpu.attention(texts), alone, strict=True
    ):
        for other in others:
            assert other.score == pytest.approx(expected.score, abs=1e-4)
            weights = [token.weight for token in expected.tokens]
            assert [token.weight for token in other.tokens] == pytest.approx(weights, abs=1e-4)


@pytest.mark.gpu
def test_no_node_falls_back_to_the_cpu(model_folder):
    manifest = read_manifest(model_folder)
    weights = model_folder / manifest.weights
    for graphs in manifest.graphs.values():
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        session = open_session(model_folder / graphs.for_device("cuda"), weights, "cuda", options)
        placed = {part.ep_name for part in session.get_provider_graph_assignment_info()}
        assert placed == {"CUDAExecutionProvider"}


@pytest.mark.gpu
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_training_on_cuda(architecture, reviews, tmp_path):
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA build of torch")
    assert run("train", reviews, "--out", tmp_path, "--arch", architecture).returncode == 0
    training = read_manifest(tmp_path).training
    assert (training["device"], training["dev"]["accuracy"] > 0.95) == ("cuda", True)
