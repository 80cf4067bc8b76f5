import errno
import json
import os
import shutil

import pytest

from fenlei import Classifier
from fenlei.bundle import read_manifest
from fenlei.errors import ModelError
from fenlei.saving import check_destination, write_model


@pytest.fixture
def copy(models_folder, tmp_path):
    return shutil.copytree(models_folder / "mwmpcnn", tmp_path / "模型 copy")


@pytest.fixture
def other(models_folder):
    manifest = read_manifest(models_folder / "iablstm")
    return manifest, {
        name: (models_folder / "iablstm" / name).read_bytes() for name in manifest.files
    }


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes), "utf-8")


def test_a_model_is_self_contained(copy, models_folder, tmp_path):
    moved, original = (Classifier.load(each, "cpu") for each in (copy, models_folder / "mwmpcnn"))
    assert (moved.name, moved.version) == ("模型 copy", original.version)
    assert moved.attention(["酸菜鱼 soup"]) == original.attention(["酸菜鱼 soup"])
    assert {path.name for path in copy.iterdir()} == moved.manifest.files | {"manifest.json"}
    for path in copy.iterdir():
        for place in (tmp_path.parent, "site-packages", "fenlei_training"):
            assert str(place).encode() not in path.read_bytes()


def test_the_version_follows_what_affects_answers(copy):
    version = read_manifest(copy).version
    edit_manifest(copy, training={"seconds": 1})
    assert read_manifest(copy).version == version
    edit_manifest(copy, window=32)
    assert read_manifest(copy).version != version


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 3}, "Upgrade fenlei"),
        ({"weights": "../weights.0123456789abcdef.bin"}, "weights"),
        ({"weights": "weights.0123456789abcdef.bin"}, "Copy the whole model"),
        ({"labels": ["a", "b"]}, "Copy the model again"),
        ({"probes": [{"text": "soup", "ids": [1, 1]}]}, "splits texts differently"),
    ],
)
def test_a_wrong_manifest_is_refused(copy, changes, message):
    edit_manifest(copy, **changes)
    with pytest.raises(ModelError, match=message):
        Classifier.load(copy, "cpu")


def test_any_file_cut_short_is_noticed(copy):
    for path in copy.iterdir():
        whole = path.read_bytes()
        path.write_bytes(whole[:-9])
        with pytest.raises(ModelError, match="Copy the model again"):
            Classifier.load(copy, "cpu")
        path.write_bytes(whole)


def test_overwriting_removes_the_old_model_and_nothing_else(copy, other):
    (copy / "notes.txt").write_text("mine", "utf-8")
    write_model(copy, *other)
    assert {path.name for path in copy.iterdir()} == {*other[1], "manifest.json", "notes.txt"}
    assert Classifier.load(copy, "cpu").manifest.architecture == "iablstm"


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_save_that_fails_at_any_file_leaves_the_old_model_whole(
    copy, other, monkeypatch, failure
):
    version = read_manifest(copy).version
    for successes in range(len(other[1]) + 1):
        remaining = iter(range(successes))

        def fsync(_, remaining=remaining):
            if next(remaining, None) is None:
                raise failure

        monkeypatch.setattr(os, "fsync", fsync)
        with pytest.raises((ModelError, KeyboardInterrupt)):
            write_model(copy, *other)
        assert Classifier.load(copy, "cpu").version == version


def test_only_a_free_folder_or_a_model_may_be_saved_over(copy, tmp_path):
    check_destination(tmp_path / "new" / "deeper", overwrite=False)
    check_destination(copy, overwrite=True)
    site = tmp_path / "site"
    site.mkdir()
    for name in ("manifest.json", "main.0123456789abcdef.js"):
        (site / name).write_text('{"name": "a web app"}', "utf-8")
    for folder, overwrite, message in [
        (copy, False, "--overwrite"),
        (tmp_path, True, "not a model"),
        (site, True, "not a model"),
        (copy / "manifest.json" / "x", True, "is a file"),
    ]:
        with pytest.raises(ModelError, match=message):
            check_destination(folder, overwrite)
