"""The terminal's tables and the report show every label and text, whatever the width."""

import csv

import pytest

from fenlei.bundle import read_manifest
from tests.helpers.browsers import texts_of
from tests.helpers.paths import ROOT

MODEL = ROOT / "service/fenlei/demo/banking-en"
ODD_LABELS = ["[/red] :smile: [b]", "x" * 150, "שלום עולם", "退款" * 30]
TEXT = "שלום\nI want to change my pin " + "y" * 200
RIGHT_EDGE = """
    const cells = [...document.querySelectorAll(arguments[0])].filter((each) => each.offsetWidth);
    return Math.max(...cells.map((each) => each.getBoundingClientRect().right));
"""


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


@pytest.mark.parametrize(("medium", "width"), [("screen", 390), ("print", 718)])
def test_the_report_fits_a_phone_and_a4(medium, width, fenlei, browser, data, tmp_path):
    fenlei("evaluate", MODEL, data, "--single-label", "--report", tmp_path / "r.html")
    size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": medium})
    try:
        browser.get((tmp_path / "r.html").as_uri())
        # On a screen, the matrix scrolls inside its own box.
        cells = "td, bdi" if medium == "print" else "table:not(.matrix) :is(td, bdi), .scroll"
        assert browser.execute_script(RIGHT_EDGE, cells) <= width
        shown = browser.find_element("css selector", "td.wide:has(mark) bdi")
        assert shown.get_property("innerText") == TEXT
        assert shown.value_of_css_property("print-color-adjust") == "exact"
        for part in ("thead bdi", "td[title]"):
            on_paper = texts_of(browser, f".print-only {part}")
            assert sorted(on_paper) == sorted(texts_of(browser, f".scroll {part}")) != []
    finally:
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
