"""Installs as a user would, with no training extra, and serves from outside the checkout."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.helpers.paths import FORMAT_1, ROOT
from tests.helpers.servers import assert_refused, run, serving


@pytest.fixture(scope="module", autouse=True)
def no_checkout_on_the_path():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        yield


def call(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The working tree as a repository of its own, with a user's model in it."""
    clone = tmp_path_factory.mktemp("clone")
    files = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), files.split("\0")):
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, clone / name)
    shutil.copytree(FORMAT_1 / "mwmpcnn", clone / "models/private")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Copy"]):
        call("git", *command, cwd=clone)
    assert "private" not in call("git", "ls-files", cwd=clone)
    return clone


@pytest.fixture(scope="module")
def installed(clone, tmp_path_factory):
    """The bin folder of the environment that `make serve` made, once it has served."""
    venv = tmp_path_factory.mktemp("outside") / "venv"
    make = ["make", "--directory", clone, f"VENV={venv}", f"PYTHON={sys.executable}"]
    with serving(program=make, ARGS="", MAKEFLAGS="", patience=600) as server:
        assert server.ask("/classify", text="soup")["model"] == "private"
    return venv / "bin"


def test_make_serve_installs_no_torch_and_train_says_what_to_install(installed, reviews, tmp_path):
    assert "torch" not in call(installed / "pip", "list")
    done = run("train", reviews, "--out", tmp_path, program=[installed / "fenlei"])
    assert_refused(done, "torch", '".[training]"')


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_serves_the_demo_models(clone, installed, source, tmp_path):
    requirement = f"git+{clone.as_uri()}"
    if source == "wheel":
        call(installed / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, clone)
        (requirement,) = tmp_path.glob("*.whl")
        with zipfile.ZipFile(requirement) as wheel:
            assert not [name for name in wheel.namelist() if "private" in name]
    call(installed / "pip", "uninstall", "--yes", "fenlei")
    call(installed / "pip", "install", requirement)
    place = call(installed / "python", "-c", "import fenlei; print(fenlei.__file__)", cwd=tmp_path)
    assert "site-packages" in place
    with serving(program=[installed / "fenlei"]) as server:
        assert (
            server.ask("/classify", text="My card has still not arrived")["label"] == "card_arrival"
        )
        assert (
            server.ask("/attention", text="糖尿病患者的临床观察", model="papers-zh")["label"]
            == "医学"
        )
