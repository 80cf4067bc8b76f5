import os

import pytest
from filelock import FileLock

from fenlei import Classifier
from fenlei.cli import build_app
from fenlei.inference.devices import has_nvidia_gpu
from fenlei_training.architectures import ARCHITECTURES
from fenlei_training.config import choose_settings
from fenlei_training.pipeline import Plan, train_model
from tests.helpers.browsers import open_browser
from tests.helpers.encoders import write_encoder
from tests.helpers.samples import labelled, make_reviews, make_tickets, write_reviews
from tests.helpers.servers import serving


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_nvidia_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session")
def reviews(tmp_path_factory):
    return write_reviews(tmp_path_factory.mktemp("data") / "reviews.tsv", rows=600)


def train_each(tmp_path_factory, kind, rows):
    """A really trained model of each architecture, named after it. Workers share the job."""
    shared = tmp_path_factory.getbasetemp()
    folder = (shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared) / kind
    names = list(ARCHITECTURES)
    for name in names[::-1] if os.environ.get("PYTEST_XDIST_WORKER") == "gw1" else names:
        with FileLock(f"{folder}-{name}.lock"):
            if not (folder / name).exists():
                own = {"pretrained": "none"} if name == "blend" else {}
                settings = choose_settings(name, epochs=6, window=64, vector_width=32, **own)
                train_model(
                    Plan(name, settings, device="cpu", threads=1), folder / name, labelled(rows)
                )
    return folder


@pytest.fixture(scope="session")
def models_folder(tmp_path_factory):
    return train_each(tmp_path_factory, "models", make_reviews(600))


@pytest.fixture(scope="session")
def multi_label_folder(tmp_path_factory):
    return train_each(tmp_path_factory, "multi-label", make_tickets(900))


@pytest.fixture
def fenlei(capsys, monkeypatch):
    """The command, in this process, which saves importing torch again. It gives what is printed."""
    monkeypatch.setattr("fenlei_training.pipeline.usable_cores", lambda: 1)

    def invoke(*arguments, status=None):
        capsys.readouterr()
        assert build_app()(list(map(str, arguments)), "fenlei", standalone_mode=False) == status
        return capsys.readouterr().out

    return invoke


@pytest.fixture(scope="session")
def quick_config(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "quick.toml"
    path.write_text("epochs = 4\nvector_width = 16\nvector_epochs = 2\n", "utf-8")
    return path


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    with open_browser(tmp_path_factory.mktemp("browser")) as opened:
        yield opened


@pytest.fixture(scope="session", params=ARCHITECTURES)
def model_folder(request, models_folder):
    return models_folder / request.param


@pytest.fixture(scope="session")
def model(model_folder):
    return Classifier.load(model_folder, "cpu")


@pytest.fixture(scope="session")
def server(models_folder):
    with serving(models_folder, "--default-model", "mwmpcnn", "--device", "cpu") as running:
        yield running


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("encoders") / "tiny")
