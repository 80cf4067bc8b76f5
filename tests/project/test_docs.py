"""Runs the docs' examples: `sh` and `python` blocks, with a `json` block as the answer to expect.

`bash` blocks install or serve, which test_install.py covers.
"""

import json
import re
import sys
import tomllib

import pytest

from fenlei_training.config import choose_settings
from tests.helpers.pages import assert_shown, blocks, shell
from tests.helpers.paths import ROOT
from tests.helpers.samples import write_reviews
from tests.helpers.servers import run, serving

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# test_how_tos.py runs these, on models of their own.
HOW_TOS = ("tutorial", "several-labels", "moderation", "retraining")


def test_every_curl_example_gets_the_answer_shown(tmp_path):
    checked = 0
    with serving() as server:
        for page in PAGES:
            if page.stem in HOW_TOS:
                continue
            found = blocks(page)
            for at, (kind, script) in enumerate(found):
                if kind == "sh" and script.startswith("curl"):
                    output = shell(script.replace(":8000", f":{server.port}"), tmp_path)
                    assert_shown(json.loads(output), json.loads(found[at + 1][1]))
                    checked += 1
    assert checked >= 5


def test_the_readme_leads_from_a_table_to_a_served_model(tmp_path, monkeypatch, capsys):
    write_reviews(tmp_path / "reviews.tsv", 400)
    write_reviews(tmp_path / "more-reviews.tsv", 40, seed=1)
    (commands,) = [
        script for kind, script in blocks(PAGES[0]) if kind == "sh" and "train" in script
    ]
    # Four of the 40 rows repeat a training text.
    assert "accuracy 100.0% on 36 rows" in shell(commands, tmp_path)
    assert len((tmp_path / "labelled.csv").read_text("utf-8").splitlines()) == 41
    monkeypatch.chdir(tmp_path)
    for page in (PAGES[0], ROOT / "docs/python.md"):
        for code in (code for kind, code in blocks(page) if kind == "python"):
            exec(code, {})
            assert capsys.readouterr().out.split()[0] == "delivery"
    (tmp_path / "models/from-notebook").rename(tmp_path / "from-notebook")
    with serving(cwd=tmp_path) as server:
        reply = server.ask("/classify", text="酸菜鱼很好吃")
        assert (reply["model"], reply["label"]) == ("reviews", "food")


def test_the_example_of_a_new_architecture_trains_and_is_served(tmp_path):
    (code,) = [code for kind, code in blocks(ROOT / "docs/architectures.md") if kind == "python"]
    write_reviews(tmp_path / "reviews.tsv", 400)
    program = [sys.executable, "-c", code + "from fenlei.cli import main; main()"]
    done = run(
        "train", "reviews.tsv", "--out", "bag", "--arch", "bag", program=program, cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    with serving(tmp_path / "bag") as server:
        reply = server.ask("/attention", text="we think soup")
    assert (reply["label"], len(reply["tokens"])) == ("food", 3)


def test_the_example_config_is_valid():
    narrow, cascade = (tomllib.loads(each) for _, each in blocks(ROOT / "docs/settings.md"))
    assert choose_settings("mwmpcnn", **narrow).widths == (2, 3, 7, 9)
    assert choose_settings("cascade", **cascade).transformer.epochs == 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = "".join(page.read_text("utf-8").split("```")[::2])
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
            ]
