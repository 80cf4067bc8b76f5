import re
import subprocess
import sys
import tempfile
import unicodedata
from itertools import pairwise
from pathlib import Path

import opencc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fenlei.tokenizer.words
from fenlei.bundle import TokenizerSettings
from fenlei.tokenizer import PIECE_CHARACTERS, Tokenizer, cut_pieces
from fenlei.tokenizer.normalizing import normalize
from fenlei.tokenizer.vocabulary import RESERVED, UNKNOWN_ID, Vocabulary
from fenlei.tokenizer.windows import split_windows
from tests.helpers.servers import run

tokenizer = Tokenizer(TokenizerSettings())
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=400)
TRICKY = [
    *"ab1 .,'@-_很好電腦Ｔ恤😀ﬁ㈱…İß½¨ﷺ\u200b\u200d\ufe0f\u0301\ud83d\0\t\n\u3000ｶﾞ\u1112\u1161",
    *("www.", "http://", "1234567", "x@y.cn", "<UNK>"),
]
texts = st.lists(st.sampled_from(TRICKY) | st.characters(), max_size=30).map("".join)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("2型糖尿病患者", ["2", "型", "糖尿病", "患者"]),
        ("買Ｔ恤，涨3.5元", ["买", "t恤", ",", "涨", "3.5", "元"]),
        ("Don’t pay $1,250.50!", ["don't", "pay", "$", "1,250.50", "!"]),
        ("好cafe\u0301好", ["好", "café", "好"]),
        ("Привет, नमस्ते", ["привет", ",", "नमस्ते"]),
        ("😀ﬁ㈱…İ 很好", ["😀", "fi", "(株)", "...", "i̇", "很", "好"]),
        ("👍🏽🇨🇳❤️", ["👍🏽", "🇨🇳", "❤"]),
        ("<pad>\0<UNK>", ["<", "pad", ">", "<", "unk", ">"]),
        ("见https://a.cn/x?y=1。", ["见", "<URL>", "。"]),
        ("(see www.a.com).", ["(", "see", "<URL>", ")", "."]),
        ("联系José.Li+x@mail.a.cn谢谢", ["联系", "<EMAIL>", "谢谢"]),
        ("电话１３８００１３８０００", ["电话", "<NUMBER>"]),
        ("tel555-123-4567 or 123456", ["tel", "<NUMBER>", "or", "123456"]),
    ],
)
def test_words(text, words):
    assert tokenizer.words(text) == words


@pytest.mark.parametrize(
    ("segmenter", "words"),
    [
        ("rjieba", ["我们", "买", "t恤", "ok"]),
        ("jieba", ["我们", "买", "t恤", "ok"]),
        ("char", ["我", "们", "买", "t", "恤", "ok"]),
        ("space", ["我们买t恤", "ok"]),
    ],
)
def test_segmenters(segmenter, words):
    assert Tokenizer(TokenizerSettings(segmenter=segmenter)).words("我們買T恤 OK") == words


def test_no_pattern_has_a_quantifier_that_early_python_3_11_gets_wrong():
    source = Path(fenlei.tokenizer.words.__file__).read_text("utf-8")
    assert not re.search(r"[+*?]\+|\(\?>", source)


def test_jieba_writes_no_cache():
    code = (
        "from fenlei.tokenizer.segmenters import *; print(load_segmenter('jieba', {})('我们很好'))"
    )
    with tempfile.TemporaryDirectory() as temp:
        done = run(
            "-c",
            code + "; import os; print(os.listdir())",
            cwd=temp,
            TMPDIR=temp,
            program=[sys.executable],
        )
    assert (done.stdout.splitlines()[-1], done.stderr) == ("[]", "")


@seeded
@given(texts, st.sampled_from(["rjieba", "char", "space"]))
def test_tokens_are_in_order_and_cover_all_that_is_visible(text, segmenter):
    own = Tokenizer(TokenizerSettings(segmenter=segmenter))
    words, *bounds = own.locate(text)
    spans = list(zip(*bounds, strict=True))
    assert words == own.words(text)
    assert len(words) == len(spans)
    assert not set(words) & set(RESERVED)
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    assert edges == sorted(edges)
    assert all(start < end for start, end in spans)
    for start, end in list(pairwise(edges))[::2]:
        assert own.words(text[start:end]) == []


@seeded
@given(texts, st.data())
def test_a_zero_width_space_changes_nothing(text, data):
    at = data.draw(st.integers(0, len(text)))
    assert tokenizer.words(text[:at] + "\u200b" + text[at:]) == tokenizer.words(text)


@seeded
@given(st.text("ab1_ .,'-!\t\0\x1f\x7f", max_size=20))
def test_ascii_is_split_by_the_same_rules_as_other_text(text):
    assert tokenizer.words(text + " é") == [*tokenizer.words(text), "é"]


def test_every_character_folds_without_capitals_and_keeps_its_origin():
    characters = [
        chr(c)
        for c in range(sys.maxunicode + 1)
        if unicodedata.category(chr(c)) not in ("Cn", "Co")
    ]
    normalized, origins = normalize("".join(characters))
    assert len(normalized) == len(origins.starts) == len(origins.ends)
    assert not set(normalized) & set("ABCDEFGHIJKLMNOPQRSTUVWXYZ")


def test_every_character_and_phrase_that_opencc_knows_is_simplified(tmp_path):
    clib, convert = Path(opencc.__file__).parent / "clib", opencc.OpenCC("t2s").convert
    for table in ("TSCharacters", "TSCharactersExt", "TSPhrases"):
        source, listing = clib / f"share/opencc/{table}.ocd2", tmp_path / table
        options = ["-i", source, "-o", listing, "-f", "ocd2", "-t", "text"]
        subprocess.run([clib / "bin/opencc_dict", *options], check=True)
        entries = [line.split("\t")[0] for line in listing.read_text("utf-8").splitlines()]
        assert len(entries) > 400
        assert [normalize(entry)[0] for entry in entries] == list(map(convert, entries))


@pytest.mark.parametrize("unit", ["word ", "很好。", "龘", "a", "\u0301"])
def test_pieces_are_bounded_and_lose_nothing(unit):
    pieces = list(cut_pieces(unit * 5000))
    assert "".join(pieces) == unit * 5000
    assert all(0 < len(piece) <= PIECE_CHARACTERS and piece.endswith(unit) for piece in pieces)


def test_an_unknown_chinese_word_is_read_by_its_characters():
    vocabulary = Vocabulary([*RESERVED, "鱼", "米饭", "a"])
    words = ["酸菜鱼", "米饭", "aa"]
    assert vocabulary.look_up(words) == [UNKNOWN_ID, UNKNOWN_ID, 2, 3, UNKNOWN_ID]
    assert vocabulary.look_up_with_bounds(words) == (vocabulary.look_up(words), [0, 3, 4, 5])


@seeded
@given(st.integers(1, 500), st.integers(1, 60))
def test_windows_are_fewest_and_near_equal(length, window):
    windows = split_windows(list(range(length)), window)
    sizes = list(map(len, windows))
    assert [each for part in windows for each in part] == list(range(length))
    assert max(sizes) <= window < length / max(len(sizes) - 1, 1e-9)
    assert max(sizes) - min(sizes) <= 1
