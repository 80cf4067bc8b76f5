"""Fixtures for every folder. Nothing here may import torch."""

import pytest

from fenlei.cli import build_app
from fenlei.inference.devices import has_nvidia_gpu
from tests.helpers.browsers import open_browser
from tests.helpers.formats import WAYS
from tests.helpers.samples import write_reviews


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_nvidia_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session")
def reviews(tmp_path_factory):
    return write_reviews(tmp_path_factory.mktemp("data") / "reviews.tsv", rows=600)


@pytest.fixture
def fenlei(capsys):
    """Runs the command in this process, which saves its start-up time. Returns what it printed."""

    def invoke(*arguments, status=None):
        capsys.readouterr()
        assert build_app()(list(map(str, arguments)), "fenlei", standalone_mode=False) == status
        return capsys.readouterr().out

    return invoke


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    with open_browser(tmp_path_factory.mktemp("browser")) as opened:
        yield opened


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """A folder with the same table in every format."""
    folder = tmp_path_factory.mktemp("ways")
    for name, write in WAYS.items():
        write(folder / name)
    return folder
