"""Freshly trained models of every architecture, and a tiny encoder in place of the real ones."""

import os

import pytest
from filelock import FileLock
from huggingface_hub import constants

from fenlei import Classifier
from fenlei_training.architectures import ARCHITECTURES
from fenlei_training.config import choose_settings
from fenlei_training.embeddings.pretrained import defaults
from fenlei_training.pipeline import Plan, train_model
from tests.helpers.encoders import cache_encoder, write_encoder
from tests.helpers.networks import quick_settings
from tests.helpers.samples import labelled, make_reviews, make_tickets
from tests.helpers.servers import serving


def train_each(tmp_path_factory, kind, rows):
    """A really trained model of each architecture, named after it. Workers share the job."""
    shared = tmp_path_factory.getbasetemp()
    folder = (shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared) / kind
    names = list(ARCHITECTURES)
    for name in names[::-1] if os.environ.get("PYTEST_XDIST_WORKER") == "gw1" else names:
        with FileLock(f"{folder}-{name}.lock"):
            if not (folder / name).exists():
                settings = choose_settings(name, **quick_settings(name))
                train_model(
                    Plan(name, settings, device="cpu", threads=1), folder / name, labelled(rows)
                )
    return folder


@pytest.fixture(scope="session")
def models_folder(tmp_path_factory, default_encoders):
    return train_each(tmp_path_factory, "models", make_reviews(600))


@pytest.fixture(scope="session")
def multi_label_folder(tmp_path_factory, default_encoders):
    return train_each(tmp_path_factory, "multi-label", make_tickets(900))


@pytest.fixture(scope="session")
def quick_config(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "quick.toml"
    path.write_text("epochs = 4\nvector_width = 16\nvector_epochs = 2\n", "utf-8")
    return path


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("encoders") / "tiny")


@pytest.fixture(scope="session", params=ARCHITECTURES)
def model_folder(request, models_folder):
    return models_folder / request.param


@pytest.fixture(scope="session")
def model(model_folder):
    return Classifier.load(model_folder, "cpu")


@pytest.fixture(scope="session")
def server(models_folder):
    options = ("--default-model", "mwmpcnn", "--device", "cpu", "--max-transformer-tokens", 10**6)
    with serving(models_folder, *options) as running:
        yield running


@pytest.fixture(scope="session", autouse=True)
def default_encoders(tiny_encoder, tmp_path_factory):
    """Caches the tiny encoder under each default encoder's name, so that no test downloads one."""
    home = tmp_path_factory.mktemp("hub-home")
    for name in defaults.LICENCES:
        cache_encoder(tiny_encoder, name, home)
    with pytest.MonkeyPatch.context() as patch:
        real = {name: getattr(constants, name) for name in ("HF_HUB_CACHE", "HF_ASSETS_CACHE")}
        patch.setenv("HF_HOME", str(home))  # For child processes. This one has read it already.
        patch.setattr(constants, "HF_HUB_CACHE", str(home / "hub"))
        patch.setattr(constants, "HF_ASSETS_CACHE", str(home / "assets"))
        yield real


@pytest.fixture
def real_encoders(default_encoders, monkeypatch):
    """Lets a test in this process download the real encoders."""
    for name, value in default_encoders.items():
        monkeypatch.setattr(constants, name, value)


@pytest.fixture
def fenlei(fenlei, monkeypatch):
    """The command, training on one thread because the tests run side by side."""
    monkeypatch.setattr("fenlei_training.pipeline.usable_cores", lambda: 1)
    return fenlei
