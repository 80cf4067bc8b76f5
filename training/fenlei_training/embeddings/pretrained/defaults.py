"""Chooses an encoder for the language of the user's texts."""

from collections.abc import Sequence
from typing import Literal

Language = Literal["english", "chinese", "other"]

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SMALL_ENGLISH = "intfloat/e5-small-v2"
BASE_ENGLISH = "intfloat/e5-base-v2"
BASE_CHINESE = "google-bert/bert-base-chinese"
BASE_MULTILINGUAL = "FacebookAI/xlm-roberta-base"
LICENCES = dict.fromkeys((ENGLISH, MULTILINGUAL, BASE_CHINESE), "apache-2.0")
LICENCES |= dict.fromkeys((SMALL_ENGLISH, BASE_ENGLISH, BASE_MULTILINGUAL), "mit")


def default_encoder(texts: Sequence[str]) -> str:
    """Choose the encoder that word vectors come from."""
    return ENGLISH if find_language(texts) == "english" else MULTILINGUAL


def default_for_sentences(texts: Sequence[str], names: Sequence[str]) -> str:
    """Choose the encoder that compares texts with labels' names, in the languages of both."""
    is_english = all(find_language(each) == "english" for each in (texts, names) if each)
    return ENGLISH if is_english else MULTILINGUAL


def default_for_fine_tuning(texts: Sequence[str], effort: str) -> str:
    language = find_language(texts)
    if effort == "best":
        return {"english": BASE_ENGLISH, "chinese": BASE_CHINESE}.get(language, BASE_MULTILINGUAL)
    return SMALL_ENGLISH if language == "english" else MULTILINGUAL


def find_language(texts: Sequence[str]) -> Language:
    """English or Chinese, unless one text in twenty is largely in another script."""
    sample = [text[:500] for text in texts[:: 1 + len(texts) // 2000]]
    foreign = chinese = 0
    for text in sample:
        letters = [each for each in text if each.isalpha() and not each.isascii()]
        foreign += 4 * len(letters) > len(text)
        chinese += 4 * sum("\u4e00" <= each <= "\u9fff" for each in letters) > len(text)
    if 20 * foreign < len(sample):
        return "english"
    return "chinese" if 20 * (len(sample) - chinese) < len(sample) else "other"
