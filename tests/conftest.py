import pytest
from encoders import write_encoder
from samples import write_reviews
from servers import serving

from fenlei import Classifier
from fenlei.devices import has_nvidia_gpu
from fenlei.tables.columns import Columns
from fenlei.tables.labelled import read_labelled
from fenlei_training.architectures import ARCHITECTURES
from fenlei_training.config import choose_settings
from fenlei_training.pipeline import Plan, train_model


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_nvidia_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session")
def reviews(tmp_path_factory):
    return write_reviews(tmp_path_factory.mktemp("data") / "reviews.tsv", rows=600)


@pytest.fixture(scope="session")
def models_folder(tmp_path_factory, reviews):
    """A really trained model of each architecture, named after it."""
    folder = tmp_path_factory.mktemp("models")
    for name in ARCHITECTURES:
        own = {"pretrained": "none"} if name == "blend" else {}
        settings = choose_settings(name, epochs=6, window=64, vector_width=32, **own)
        plan = Plan(name, settings, device="cpu", threads=1)
        train_model(plan, folder / name, read_labelled(reviews, Columns()))
    return folder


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
