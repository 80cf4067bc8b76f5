"""The terminal's tables show every label, whatever the width."""

import csv

import pytest

from fenlei.bundle import read_manifest
from tests.helpers.paths import ROOT

MODEL = ROOT / "service/fenlei/demo/banking-en"
ODD_LABELS = ["[/red] :smile: [b]", "x" * 150, "שלום עולם", "退款" * 30]
TEXT = "שלום\nI want to change my pin " + "y" * 200


@pytest.fixture
def data(tmp_path):
    labels = [*ODD_LABELS, *read_manifest(MODEL).labels[:30]]
    with (path := tmp_path / "a.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *((TEXT, label) for label in labels)])
    return path


def test_a_narrow_terminal_gets_whole_labels_and_no_markup(fenlei, data, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    lines = fenlei("evaluate", MODEL, data, "--single-label").splitlines()
    for label in ODD_LABELS:
        assert any(line.endswith(f"1  {label}") and "0.0%" in line for line in lines)
