"""Every way of saving the same table gives the same result in the commands that train."""

import csv
import io
import json

import pytest

from fenlei.bundle import read_manifest
from tests.helpers.formats import (
    WAYS,
)
from tests.helpers.samples import make_reviews


@pytest.mark.parametrize("command", ["train", "compare", "audit"])
def test_each_command_gives_the_same_result(saved, fenlei, tmp_path, command, monkeypatch):
    monkeypatch.setattr("fenlei_training.cli.summary.cross_validate", lambda *_: None)  # Slow.

    def result(path):
        if command == "audit":
            return [row[1:6] for row in csv.reader(io.StringIO(fenlei(command, path)))]
        options = ("--arch", "textcnn", "--config", config, "--threads", 1, "--overwrite")
        fenlei(command, path, *options, "--out", tmp_path / "model")
        return read_manifest(tmp_path / "model").version

    (config := tmp_path / "tiny.toml").write_text(
        'epochs=1\nvector_width=4\nfilters=2\nwidths=[1]\nvector_method="random"\nadversarial_step=0',
        "utf-8",
    )
    clean, *others = (result(saved / way) for way in WAYS)
    assert clean and others == [clean] * len(others)


def test_a_column_for_each_label_is_remembered(fenlei, tmp_path):
    rows = [(t, int(own == "food"), own == "device") for t, own in make_reviews(200)]
    csv.writer(file := io.StringIO()).writerows([("text", "food", "device"), *rows])
    options = ("--label-column", "food", "--label-column", "3", "--pretrained", "none")
    (data := tmp_path / "rows.csv").write_bytes(file.getvalue().encode())
    fenlei("train", data, *options, "--effort", "fast", "--out", tmp_path / "m")
    (test := tmp_path / "test.csv").write_bytes(
        b"device,text,food\n0,my soup today,1\n1,my laptop today,0\n"
    )
    figures = json.loads(fenlei("evaluate", tmp_path / "m", test, "--json"))
    assert (figures["accuracy"], sorted(figures["per_label"])) == (1, ["device", "food"])
