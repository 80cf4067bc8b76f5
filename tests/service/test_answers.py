"""The faults that text classifiers keep having, for every architecture, in Python and over HTTP."""

import csv
import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pytest

from fenlei.tokenizer import PIECE_CHARACTERS
from tests.helpers.samples import make_reviews


@pytest.fixture(params=["python", "http"])
def explain(request, model, server):
    """Asks both jobs, checks what holds for every answer, and gives `/attention`'s results."""

    def ask(job, texts, **options):
        if request.param == "http":
            return server.ask(f"/{job}", texts=texts, model=model.name, **options)["results"]
        return [asdict(result) for result in getattr(model, job)(texts, **options)]

    def explain(*texts, **options):
        results = ask("attention", list(texts), **options)
        options.pop("offsets", None)
        options.pop("explain", None)
        for plain, explained in zip(ask("classify", list(texts), **options), results, strict=True):
            assert_same(plain, explained)
            weights = [token["weight"] for token in explained["tokens"]]
            assert all(weight >= 0 for weight in weights)
            assert sum(weights) == pytest.approx(int(plain["reason"] != "unknown_text"), abs=1e-4)
        return results

    return explain


def assert_same(first, second):
    assert (first["label"], first["reason"]) == (second["label"], second["reason"])
    scores = [{each["label"]: each["score"] for each in r["top"]} for r in (first, second)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-5)
    if "tokens" in first:
        weights = [[token["weight"] for token in r["tokens"]] for r in (first, second)]
        assert weights[0] == pytest.approx(weights[1], abs=1e-5)
        pushes = [[token["contribution"] for token in r["tokens"]] for r in (first, second)]
        assert pushes[0] == pytest.approx(pushes[1], abs=1e-2)


def token_texts(result):
    return [token["text"] for token in result["tokens"]]


def test_an_answer_does_not_depend_on_its_batch(explain):
    texts = ["酸菜鱼", "今天我们的快递迟到了" * 20, *(text for text, _ in make_reviews(40, seed=2))]
    for text, together in zip(texts, explain(*texts), strict=True):
        assert_same(explain(text)[0], together)


def test_one_word_is_shorter_than_the_widest_window(explain):
    (result,) = explain("laptop")
    assert (result["label"], result["explains"], result["reason"]) == ("device", "device", None)
    assert token_texts(result) == ["laptop"]
    assert sum(each["score"] for each in result["top"]) == pytest.approx(1, abs=1e-5)


def test_texts_with_nothing_known_get_no_label(explain):
    unknown = ["", "   ", "\u3000", "\u200b", "???", "2024 ，", "13800138000", "Привет, мир"]
    first, *middle, last = explain("酸菜鱼", *unknown, "courier")
    for result in middle:
        assert (result["label"], result["score"], result["reason"]) == (None, 0, "unknown_text")
        assert result["top"] == result["tokens"] == []
    assert_same(first, explain("酸菜鱼")[0])
    assert_same(last, explain("courier")[0])
    assert explain("")[0]["reason"] == "unknown_text"
    assert explain() == []


def test_every_interface_gives_the_same_answer(model, model_folder, server, fenlei, tmp_path):
    (expected,) = model.classify(["we think 快递 noodles"])
    for ending in ("", "\r\n"):
        text = "we think 快递 noodles" + ending
        assert_same(asdict(expected), asdict(model.classify([text])[0]))
        assert_same(asdict(expected), server.ask("/classify", text=text, model=model.name))
        (tmp_path / "in.txt").write_bytes(text.encode())
        (row,) = csv.DictReader(io.StringIO(fenlei("predict", model_folder, tmp_path / "in.txt")))
        assert row["label"] == expected.label
        assert float(row["score"]) == pytest.approx(expected.score, abs=1e-5)


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("ＡＢＣ１２３", "abc123"),
        ("電腦", "电脑"),
        ("lap\u200btop", "laptop"),
        ("电\u200b脑", "电脑"),
    ],
)
def test_another_spelling_gives_the_same_answer(explain, typed, plain):
    first, second = explain(typed, plain)
    assert_same(first, second)
    assert (first["label"], token_texts(first)) == ("device", [typed])


@pytest.mark.parametrize("repeats", [1, PIECE_CHARACTERS // 3])
def test_offsets_survive_folding(explain, repeats):
    text = "😀ﬁ㈱…İ 很好 " * repeats
    (result,) = explain(text)
    assert token_texts(result)[:5] == ["😀", "ﬁ", "㈱", "…", "İ"]
    assert "".join(token_texts(result)) == text.replace(" ", "")
    assert [text[t["start"] : t["end"]] for t in result["tokens"]] == token_texts(result)
    units = text.encode("utf-16-le")
    tokens = explain(text, offsets="utf16")[0]["tokens"]
    sliced = [units[2 * t["start"] : 2 * t["end"]].decode("utf-16-le") for t in tokens]
    assert sliced == token_texts(result)


def test_half_an_emoji_is_answered(explain):
    (result,) = explain("\ud83d 很好")
    assert result["label"] is not None
    assert result["tokens"][0].items() >= {"text": "\ufffd", "start": 0, "end": 1}.items()


def test_reserved_names_and_control_characters_are_ordinary_text(explain):
    odd, plain = explain("<pad>\t<unk>\0laptop\n<PAD>", "< pad > < unk > laptop < pad >")
    assert_same(odd, plain)
    assert token_texts(odd)[:7] == ["<", "pad", ">", "<", "unk", ">", "laptop"]


@pytest.mark.parametrize("unit", ["龘", "a"])
def test_a_very_long_run_is_answered_in_bounded_steps(explain, unit):
    (result,) = explain(unit * 100_000 + " laptop")
    assert "".join(token_texts(result)) == unit * 100_000 + "laptop"
    assert max(map(len, token_texts(result))) <= PIECE_CHARACTERS


def test_an_unknown_label_cannot_be_explained(model, server):
    with pytest.raises(ValueError, match=r"no label 'drink'.*'food'"):
        model.attention(["soup"], explain="drink")
    reply = server.client.post("/attention", json={"text": "soup", "explain": "drink"})
    assert (reply.status_code, reply.json()["error"]["code"]) == (422, "bad_field")


def test_min_score_and_top_k(explain):
    (result,) = explain("soup courier", top_k=2, min_score=1)
    assert (result["label"], result["reason"], len(result["top"])) == (None, "low_score", 2)
    assert result["score"] == result["top"][0]["score"] >= result["top"][1]["score"]
    assert len(explain("soup", top_k=10**9)[0]["top"]) == 3


def test_eight_threads_give_the_answers_of_one(model):
    batches = [[text for text, _ in make_reviews(30, seed)] for seed in range(32)]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(model.attention, batches)) == list(map(model.attention, batches))


@pytest.mark.parametrize("texts", ["a bare string", b"bytes", ["fine", None], [float("nan")]])
def test_anything_but_a_list_of_strings_is_a_type_error(model, texts):
    for job in (model.classify, model.attention):
        with pytest.raises(TypeError, match="must be a"):
            job(texts)
