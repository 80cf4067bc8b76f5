"""The service's tests use saved models, and run without torch as the service does."""

import shutil
import sys

import pytest

from fenlei import Classifier
from tests.helpers.paths import SAVED_MODELS
from tests.helpers.servers import serving


@pytest.fixture(autouse=True)
def without_torch(monkeypatch):
    """Makes `import torch` fail. Ruff's banned imports cover the tops of these files."""
    monkeypatch.setitem(sys.modules, "torch", None)


@pytest.fixture(scope="session")
def models_folder(tmp_path_factory):
    """A copy of each saved single-label model, named after its architecture."""
    folder = tmp_path_factory.mktemp("saved")
    for name, model in SAVED_MODELS.items():
        shutil.copytree(model, folder / name)
    return folder


@pytest.fixture(scope="session", params=SAVED_MODELS)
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
