import csv
import io
import json

import pytest

from fenlei import Classifier
from fenlei.errors import DataError
from fenlei.evaluation.metrics import evaluate
from fenlei.tables.columns import Columns
from fenlei.tables.labelled import read_labelled
from fenlei_training.architectures import ARCHITECTURES
from tests.helpers.samples import make_tickets, write_rows
from tests.helpers.servers import serving

FILLER = "today we think this really very still the friend "


@pytest.fixture(scope="module")
def multi_server(multi_label_folder):
    with serving(multi_label_folder, "--device", "cpu") as running:
        yield running


@pytest.fixture(scope="module", params=ARCHITECTURES)
def multi(request, multi_label_folder):
    return Classifier.load(multi_label_folder / request.param, "cpu")


def test_every_architecture_finds_no_label_one_or_two(multi):
    assert evaluate(multi, *zip(*make_tickets(200, seed=1), strict=True)).micro_f1 > 0.9
    assert multi.manifest.thresholds.keys() == set(multi.labels)
    both, none, unknown = multi.classify(["we think soup really very laptop", FILLER, "???"])
    assert (set(both.labels), both.label) == ({"food", "device"}, both.labels[0])
    assert both.labels == [each.label for each in both.top[:2]]
    assert (none.labels, none.label, none.reason) == ([], None, "low_score")
    assert (unknown.labels, unknown.reason) == ([], "unknown_text")


def test_a_label_that_one_paragraph_earns_is_found_and_explained(multi_label_folder):
    model = Classifier.load(multi_label_folder / "blend", "cpu")
    (result,) = model.attention(
        ["soup noodles " * 300 + FILLER * 50 + "late courier " + FILLER * 50], explain="delivery"
    )
    assert set(result.labels) == {"food", "delivery"}
    assert max(result.tokens, key=lambda token: token.contribution).text in ("late", "courier")


def test_a_long_text_gets_each_labels_highest_window(multi):
    if multi.manifest.cascade:
        pytest.skip("each stage takes its own highest window before they are combined")
    halves = ["tasty soup today " * 20, "very late courier " * 20]
    whole, *parts = (
        {e.label: e.score for e in r.top} for r in multi.classify(["".join(halves), *halves])
    )
    assert whole == pytest.approx(
        {label: max(part[label] for part in parts) for label in whole}, abs=1e-5
    )


def test_http_gives_labels_and_takes_thresholds(multi, multi_server):
    text = "we think soup really very laptop"
    for route in ("/classify", "/attention"):
        reply = multi_server.ask(route, text=text, model=multi.name)
        assert reply["labels"] == multi.classify([text])[0].labels
        reply = multi_server.ask(
            route, text=text, model=multi.name, thresholds={"delivery": 0, "food": 1}
        )
        assert reply["labels"] == ["device", "delivery"]
    assert reply["explains"] == "device"
    assert max(reply["tokens"], key=lambda token: token["contribution"])["text"] in (
        "laptop",
        "very",
    )


def test_every_command_understands_several_labels(fenlei, quick_config, tmp_path):
    rows = make_tickets(700)
    data, model = (
        write_rows(tmp_path / "a.tsv", [("we think soup tasty noodles", ("device",)), *rows]),
        tmp_path / "m",
    )
    several = ("--label-separator", ",")
    quick = ("--pretrained", "none", "--config", quick_config)
    assert "micro-F1" in fenlei(
        "train", data, "--out", model, *several, *quick, "--report", tmp_path / "r.html"
    )
    assert "micro-F1" in (tmp_path / "r.html").read_text("utf-8")
    figures = json.loads(fenlei("evaluate", model, data, "--json"))
    assert (figures["rows"] + figures["left_out"], figures["accuracy"] > 0.9) == (701, True)
    predicted = list(csv.DictReader(io.StringIO(fenlei("predict", model, data))))[1:]
    assert (
        sum({*r["predicted_labels"].split(",")} == {*r["label"].split(",")} for r in predicted)
        > 630
    )
    first = next(csv.DictReader(io.StringIO(fenlei("audit", data, *several))))
    assert (first["line"], first["suggested"]) == ("2", "food")
    ranking = json.loads(fenlei("compare", data, "--arch", "blend", "--json", *several, *quick))[
        "ranking"
    ]
    assert [each["macro_f1"] > 0.85 for each in ranking] == [True, True]


def read(tmp_path, content, **columns):
    (tmp_path / "rows").write_text(content, "utf-8")
    data = read_labelled(tmp_path / "rows", Columns(**columns))
    return data.label_sets, data.is_multi


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("text\tlabel\nx\t退款, 物流,退款\ny\t\nz\t退款\n", {"separator": ","}),
        ("text\tlabel\nx\t退款，物流\ny\t \nz\t退款\n", {"separator": ","}),
        (
            '{"text":"x","labels":["退款","物流"]}\n{"text":"y","labels":[]}\n{"text":"z","labels":"退款"}',
            {},
        ),
        ("__label__退款 __label__物流 x\ny\n__label__退款 z\n", {}),
    ],
)
def test_the_ways_to_write_several_labels(tmp_path, content, columns):
    assert read(tmp_path, content, **columns) == ([("退款", "物流"), (), ("退款",)], True)


@pytest.mark.parametrize(
    "labels", ["退款,物流 好评", "退款、物流 退款", "a;b b;c", "a|b c", "a/b a b", "1,2 1 2"]
)
def test_labels_that_look_joined_stop_unless_they_are_said_to_be_single(tmp_path, labels):
    content = "text\tlabel\n" + "".join(f"x\t{label}\n" for label in labels.split())
    with pytest.raises(DataError, match=r"--label-separator.*--single-label"):
        read(tmp_path, content)
    assert read(tmp_path, content, is_single=True) == ([(each,) for each in labels.split()], False)


def test_ordinary_labels_do_not_look_joined(tmp_path):
    labels = [
        "Food, drink",
        "news/sport",
        "news/tech",
        "very good",
        "good",
        "1,000",
        "R&D",
        "<b>x;y()</b>",
    ]
    content = "text\tlabel\n" + "".join(f"x\t{label}\n" for label in labels)
    assert read(tmp_path, content) == ([(each,) for each in labels], False)
