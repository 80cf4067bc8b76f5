import copy

import pytest
import torch

from fenlei import Classifier
from fenlei.bundle import read_manifest
from fenlei.errors import DeviceError, SettingError
from fenlei_training import train
from fenlei_training.architectures import ARCHITECTURES
from fenlei_training.fitting.devices import choose_device, explaining_out_of_memory
from fenlei_training.layers.recurrence import Recurrence
from tests.helpers.devices import on_each_device, without_gpu
from tests.helpers.networks import quick_settings
from tests.helpers.samples import make_reviews
from tests.helpers.servers import assert_refused, run


@without_gpu
def test_cuda_refuses_to_train_without_a_gpu(reviews, tmp_path):
    assert_refused(run("train", reviews, "--out", tmp_path, "--device", "cuda"), "no NVIDIA GPU")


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

    for module in ("fenlei.inference", "fenlei_training.fitting"):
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
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_training_on_a_device(device, architecture, tmp_path):
    skip_unless_torch_has(device)
    if device == "cpu" and architecture not in ("cascade", "iablstm"):
        pytest.skip("the fixtures train every architecture on the CPU")
    out = tmp_path / "model"
    rows = zip(*make_reviews(600), strict=True)
    train(*rows, out, arch=architecture, device=device, threads=1, **quick_settings(architecture))
    assert read_manifest(out).training["device"] == device
    texts, labels = zip(*make_reviews(100, seed=3), strict=True)
    results = Classifier.load(out, device).classify(texts)
    assert sum(each.label == label for each, label in zip(results, labels, strict=True)) > 90
