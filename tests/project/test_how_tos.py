"""Follows each how-to, with a tiny encoder in place of the real one."""

import json
import shlex
import sys
from contextlib import ExitStack, suppress

import httpx
import pytest
from python_calamine import CalamineWorkbook

from fenlei.bundle import read_manifest
from fenlei.tables.writing import write_table
from tests.helpers.browsers import texts_of, type_into
from tests.helpers.pages import assert_shown, blocks, shell
from tests.helpers.paths import ROOT
from tests.helpers.samples import make_comments, make_reviews, make_tickets, write_rows
from tests.helpers.servers import free_port, running, serving, wait_for

DOCS = ROOT / "docs"
KEY = {"FENLEI_API_KEY": "change-me"}


@pytest.fixture
def follow(fenlei, tmp_path, monkeypatch):
    """Runs a page's blocks, or some of them, and gives the server if they started one."""
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:

        def run_blocks(page, part=slice(None)):
            server = printed = None
            for kind, script in blocks(DOCS / page)[part]:
                if kind == "bash" and "fenlei serve" in script:
                    server = stack.enter_context(
                        serving(cwd=tmp_path, **KEY if "KEY" in script else {})
                    )
                elif kind == "json":
                    assert_shown(json.loads(printed), json.loads(script))
                elif kind == "sh" and script.startswith("fenlei"):
                    for line in script.splitlines():
                        fenlei(*shlex.split(line)[1:])
                elif kind == "sh":
                    printed = shell(
                        script.replace(":8000", f":{server and server.port}"), tmp_path, **KEY
                    )
            return server

        yield run_blocks


def test_the_tutorial(follow, tmp_path):
    write_table(
        tmp_path / "tickets.xlsx", ["Tickets"], [["Content", "Category"], *make_reviews(500)]
    )
    write_table(tmp_path / "new.xlsx", ["Content"], [["the soup"]])
    follow("tutorial.md")
    sheet = CalamineWorkbook.from_path("labelled.xlsx").get_sheet_by_index(
        0, load_merged_cells=False
    )
    assert [row[:2] for row in sheet.to_python()] == [["Content", "label"], ["the soup", "food"]]
    assert "training accuracy" not in (tmp_path / "report.html").read_text("utf-8")


def test_few_labels(follow, tmp_path):
    (_, names), *_ = blocks(DOCS / "few-labels.md")
    (tmp_path / "categories.txt").write_text(names, "utf-8")
    write_table(tmp_path / "tickets.xlsx", ["Content"], [[text] for text, _ in make_reviews(200)])
    follow("few-labels.md")
    assert read_manifest(tmp_path / "models/tickets").labels == ["delivery", "device", "food"]


def test_several_labels(follow, tmp_path):
    write_rows(tmp_path / "tickets.csv", make_tickets(600))
    write_rows(tmp_path / "more-tickets.csv", make_tickets(50, seed=1))
    follow("several-labels.md")
    assert "predicted_labels" in (tmp_path / "labelled.csv").read_text("utf-8")


def test_moderation(follow, browser, tmp_path):
    write_rows(tmp_path / "comments.csv", make_comments(1500))
    write_rows(tmp_path / "more-comments.csv", make_comments(200, seed=1))
    server, files, port = follow("moderation.md"), dict(blocks(DOCS / "moderation.md")), free_port()
    (tmp_path / "app.py").write_text(files["python"].replace(":8000", f":{server.port}"), "utf-8")
    (tmp_path / "index.html").write_text(files["html"], "utf-8")

    def is_up():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/", trust_env=False)

    with running(sys.executable, "-m", "uvicorn", "app:app", "--port", port, no_proxy="*", **KEY):
        assert KEY["FENLEI_API_KEY"] not in wait_for(is_up).text
        browser.get(f"http://127.0.0.1:{port}/")
        type_into(browser, "comment", text := "😀😀 we think <b>this</b> idiot today")
        browser.find_element("id", "check").click()
        wait_for(lambda: texts_of(browser, "#words") == [text])
    assert ("idiot" in texts_of(browser, "mark"), texts_of(browser, "b")) == (True, [])


def test_retraining(follow, fenlei, quick_config, tmp_path):
    quick = ("--pretrained", "none", "--config", quick_config)
    fenlei(
        "train",
        write_rows(tmp_path / "old.csv", make_reviews(100)),
        "--out",
        "models/tickets",
        *quick,
    )
    write_rows(tmp_path / "tickets.csv", make_reviews(500))
    write_rows(tmp_path / "recent.csv", make_reviews(200, seed=1))
    with serving(cwd=tmp_path) as server:

        def version():
            return server.ask("/classify", text="soup")["version"]

        old = version()
        follow("retraining.md", slice(1))
        new = read_manifest(tmp_path / "next").version
        assert version() == old != new
        follow("retraining.md", slice(1, 2))
        wait_for(lambda: version() == new)
        follow("retraining.md", slice(2, 3))
        wait_for(lambda: version() == old)
