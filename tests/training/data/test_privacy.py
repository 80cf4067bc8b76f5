"""What a saved model may reveal of its training texts."""

import random
import string

import pytest

from fenlei.bundle import TokenizerSettings
from fenlei.tokenizer import Tokenizer
from fenlei.tokenizer.vocabulary import RESERVED, Vocabulary, is_bucket, pieces_of
from fenlei_training import train
from fenlei_training.data.privacy import protect_vocabulary
from tests.helpers.samples import make_reviews

SECRETS = {
    "my password is Vorplixen42 today": ["vorplixen", "orpl"],
    "I am Zandrela Wuxthorpe, yes Wuxthorpe, Wuxthorpe": ["zandrela", "wuxthorpe", "uxth"],
    "card 7391 8264 5517 is mine, pin 80417": ["7391", "8264", "80417"],
    "我叫訾珺翀，车牌沪Z7Q31X": ["訾珺翀", "珺翀", "z7q31x"],
}
QUICK = {"epochs": 3, "vector_width": 16, "vector_epochs": 1, "threads": 1}


@pytest.mark.parametrize("kind", ["encoder", "none", "paper"])
def test_no_file_of_a_model_holds_a_rare_word(kind, tiny_encoder):
    options = {
        "encoder": {"arch": "blend", "pretrained": str(tiny_encoder)},
        "none": {"pretrained": "none"},
        "paper": {"arch": "textcnn", "recipe": "paper"},
    }[kind]
    rows = make_reviews(60) + [(text, "account") for text in SECRETS] * 3  # Copies count once.
    model = train(*zip(*rows, strict=True), **QUICK | options)
    vocabulary = model.files[model.manifest.vocabulary].decode()
    stored = b"".join(path.read_bytes() for path in model.folder.iterdir()).lower()
    for secret in (each for own in SECRETS.values() for each in own):
        assert f'{secret}"' not in vocabulary if secret.isdigit() else secret not in vocabulary
        assert len(secret) < 6 or secret.encode() not in stored


def test_a_tiny_set_of_rare_words_and_numbers_is_still_learned():
    rows = {"666": "agree", "+1": "agree", "555 010 0100": "order", "555-010-7137": "order"}
    rows |= {"hiya": "greet", "howdy": "greet", "привет": "greet", ":(": "sad", "alas": "sad"}
    model = train(rows.keys(), rows.values(), pretrained="none", threads=1)
    assert [each.label for each in model.classify(list(rows))] == list(rows.values())
    assert model.classify(["oh howdy!"])[0].label == "greet"
    unseen = model.classify(["777", "???", "สวัสดี", "farewell"])
    assert {each.reason for each in unseen} == {"unknown_text"}
    assert not {"666", "hiya", "привет"}.intersection(model.vocabulary.words)


@pytest.mark.parametrize("seed", range(5))
def test_every_stored_entry_is_public_or_in_three_rows(seed):
    chooser = random.Random(seed)
    words = ["".join(chooser.choices(string.ascii_lowercase[:5], k=6)) for _ in range(80)]
    texts = [chooser.choices(words, k=3) for _ in range(60)]
    used = sorted({word for text in texts for word in text})
    pieces = sorted({piece for word in used for piece in pieces_of(word)})
    protected = protect_vocabulary(
        Vocabulary([*RESERVED, *used, *pieces]), texts, [], [used[:5]], 1000
    )
    rows = [{*text, *(piece for word in text for piece in pieces_of(word))} for text in texts]
    allowed = {each for each in used + pieces if sum(each in row for row in rows) >= 3}
    stored = {each for each in protected.words if not is_bucket(each)}
    assert stored == {*RESERVED, *used[:5], *allowed}
    assert all(protected.knows_any(protected.look_up([word])) for word in used)


@pytest.mark.parametrize(
    "number",
    [
        "4000 1234 5678 9010",
        "555) 017-3864",
        "138\u00a00013\u00a08000",
        "１３８　００１３　８０００",
    ],
)
def test_spaced_digit_groups_are_one_number(number):
    tokenizer = Tokenizer(TokenizerSettings(spaced_numbers=True))
    text = f"call {number} at 10 30"
    words, starts, ends = tokenizer.locate(text)
    assert words == tokenizer.words(text) == ["call", "<NUMBER>", "at", "10", "30"]
    assert text[starts[1] : ends[1]] == number


def test_a_full_vocabulary_makes_room_for_a_number_that_is_a_whole_text():
    words = [f"word{each}" for each in range(10)]
    protected = protect_vocabulary(Vocabulary([*RESERVED, *words]), [["666"]], [], [words], 10)
    assert len(protected) == len(RESERVED) + 10
    assert protected.knows_any(protected.look_up(["666"]))
