"""The report in Chromium: on paper, on a phone, from right to left, and what it counts."""

import base64
import csv
import re

import pytest

from fenlei.bundle import read_manifest
from fenlei.cli import build_app
from tests.helpers.browsers import emulating, left_edges, lowest_contrast, texts_of
from tests.helpers.paths import FORMAT_1, ROOT
from tests.helpers.samples import make_reviews
from tests.helpers.servers import program, run

BANKING = ROOT / "service/fenlei/demo/banking-en"
LABELS = read_manifest(BANKING).labels
HEBREW, ARABIC = "שלום pin עולם", "مرحبا 24 بطاقة!"
LONG_TEXT = f"{HEBREW}\nI want to change my pin! " + "y" * 200


def write_report(folder, model, rows, *options):
    with (folder / "a.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    arguments = ("evaluate", model, folder / "a.csv", "--report", folder / "r.html", *options)
    build_app()(list(map(str, arguments)), "fenlei", standalone_mode=False)
    return (folder / "r.html").as_uri()


def show(browser, url):
    if browser.current_url != url:  # A large report takes a second to lay out.
        browser.get(url)


def rows_of(browser, selector):
    script = """return [...document.querySelectorAll(arguments[0])]
        .map((row) => [...row.cells].map((cell) => cell.textContent))"""
    return browser.execute_script(script, f"{selector} tbody tr")


def prose_of(browser, selector):
    return [" ".join(each.split()) for each in texts_of(browser, selector)]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Each of 77 labels has a text of its own, and 31 also have their neighbour's."""
    texts = [f"please, {label.replace('_', ' ')}" for label in LABELS]
    rows = [*zip(texts, LABELS, strict=True), *zip(texts[1:32], LABELS[:31], strict=True)]
    rows += [(LONG_TEXT, label) for label in (ARABIC, "x" * 150, "退款" * 30)]
    return write_report(tmp_path_factory.mktemp("large"), BANKING, rows, "--single-label")


def test_every_row_and_column_is_printed_on_a4(browser, large, tmp_path):
    show(browser, large)
    pdf = browser.execute_cdp_cmd("Page.printToPDF", {"paperWidth": 8.27, "paperHeight": 11.69})
    (tmp_path / "r.pdf").write_bytes(base64.b64decode(pdf["data"]))
    printed = run("-raw", tmp_path / "r.pdf", "-", program=[program("pdftotext")]).stdout
    labels, _, mistakes, _ = re.split(
        r"^\f?(?:Confusions|Worst mistakes|Mistakes by label)$", printed, flags=re.MULTILINE
    )
    figures = [row[:6] for row in rows_of(browser, "#labels") if row[0] in LABELS]
    assert len(figures) == 77
    assert all("".join(row).replace(" ", "") in "".join(labels.split()) for row in figures)
    scores = re.findall(r"\b[01]\.\d\d$", mistakes, re.MULTILINE)
    assert scores == [row[-1] for row in rows_of(browser, "#worst")] and len(scores) == 30
    for part in ("thead bdi", "td[title]"):
        on_paper = texts_of(browser, f".print-only {part}")
        assert sorted(on_paper) == sorted(texts_of(browser, f".scroll {part}")) != []
    mark = browser.find_element("tag name", "mark")
    assert mark.value_of_css_property("print-color-adjust") == "exact"


@pytest.mark.parametrize(("medium", "width"), [("screen", 390), ("print", 718)])
def test_figures_stand_beside_their_labels_and_nothing_is_cut_off(browser, large, medium, width):
    script = """
        const all = (selector) => [...document.querySelectorAll(selector)];
        const box = (each) => each.getBoundingClientRect();
        const isApart = (cell) => box(cell).top !== box(cell.parentElement.cells[0]).top;
        return [
          document.documentElement.scrollWidth <= innerWidth,
          all(".number").filter((cell) => isApart(cell) || cell.scrollWidth > cell.clientWidth),
        ];
    """
    with emulating(browser, width, medium):
        show(browser, large)
        assert browser.execute_script(script) == [True, []]


def test_right_to_left_keeps_its_order_and_texts_keep_their_lines(browser, large):
    show(browser, large)
    for selector, words in ((".text", HEBREW), ("#labels td", ARABIC), (".warning", ARABIC)):
        edges = left_edges(browser, selector, *words.split(), *re.findall("!", words))
        assert edges == sorted(edges, reverse=True)
    first, last = left_edges(browser, ".text", "I want", "!")
    assert first < last
    texts = "return [...document.querySelectorAll('.text')].map((each) => each.innerText)"
    assert LONG_TEXT in browser.execute_script(texts)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    rows = [
        *[(f"zz {word} soup soup tasty", "food") for word in ("we", "this", "the")],
        ("zz courier parcel late", "food"),
        ("zz laptop screen screen", "food"),
        ("", "food"),
        ("zz noodles soup", "<b>drink_&_ice"),
        ("zz tasty", ""),
        make_reviews(1)[0],
    ]
    return write_report(tmp_path_factory.mktemp("small"), FORMAT_1 / "blend", rows)


def test_the_terminals_warnings_are_repeated(browser, small):
    show(browser, small)
    assert prose_of(browser, ".warning") == [
        "The model was trained on 1 row here. Such rows are left out of every figure.",
        "1 row got no label. Such rows count as wrong.",
        "The model has no label <b>drink_&_ice, so those rows count as wrong.",
        "Skipped 1 row(s) with no label, at line 9.",
    ]
    for scheme in ("light", "dark"):
        with emulating(browser, scheme=scheme):
            assert lowest_contrast(browser) >= 4.5


def test_skipped_files_are_named_and_punctuation_is_no_strong_word(fenlei, browser, tmp_path):
    folder = tmp_path / "texts/lost_or_stolen_card"
    folder.mkdir(parents=True)
    (folder / "1.txt").write_text("zz, my card was stolen!", "utf-8")
    (folder / "2.pdf").touch()
    fenlei("evaluate", BANKING, folder.parent, "--report", tmp_path / "r.html")
    browser.get((tmp_path / "r.html").as_uri())
    assert "lost_or_stolen_card/2.pdf" in texts_of(browser, ".warning")[0]
    words = texts_of(browser, "#labels .wide bdi")
    assert "stolen" in words and "!" not in words


def test_a_weak_label_leads_to_its_counted_mistakes(browser, small):
    show(browser, small)
    assert [row[:6] for row in rows_of(browser, "#labels")] == [
        ["<b>drink_&_ice", "1", "1", "0.0%", "–", "0.0%"],
        ["food", "6", "3", "50.0%", "75.0%", "60.0%"],
        ["delivery", "0", "0", "–", "0.0%", "–"],
        ["device", "0", "0", "–", "0.0%", "–"],
    ]
    food = next(row for row in rows_of(browser, ".matrix") if row[0] == "food")
    assert texts_of(browser, ".matrix thead span")[0] == "no label"
    assert (food[1], sum(int(cell or 0) for cell in food[1:])) == ("1", 6)
    browser.find_element("id", "labels").find_element("link text", "food").click()
    assert prose_of(browser, ":target p") == [
        "It was missed in 3 of 6 rows, which got delivery (1), device (1), no label (1) instead. "
        "It was given wrongly to 1 row, in place of <b>drink_&_ice (1)."
    ]
    assert sorted(row[0] for row in rows_of(browser, ":target")) == ["5", "6", "7", "8"]
    lowest = ["0.00", "6 (85.7%)", "3 (50.0%)", "18.8% to 81.2%"]
    assert rows_of(browser, ".coverage")[0] == lowest


def test_several_labels_have_their_misses_counted_and_two_names_for_right(browser, tmp_path):
    rows = [("zz tasty soup soup", "food,device"), ("zz late courier tasty soup soup", "food")]
    browser.get(write_report(tmp_path, FORMAT_1 / "multi-label", rows, "--label-separator", ","))
    assert "all labels right in 0.0%" in texts_of(browser, ".headline")[0]
    assert "best label right" in texts_of(browser, ".coverage th")
    assert texts_of(browser, ".warning") == []
    assert sorted(texts_of(browser, "#worst b")) == ["delivery", "device"]
    assert [row[0] for row in rows_of(browser, ".matrix")[:1]] == ["no label"]
    assert prose_of(browser, "#label-1 p")[0].startswith(
        "It was missed in 1 of 1 row, which got no label (1) instead."
    )
