"""Reads a user's dictionary and stop words."""

import logging
import re
from pathlib import Path

from fenlei.bundle import TokenizerSettings
from fenlei.errors import DataError, listed, quoted
from fenlei.tables.files import read_lines
from fenlei.tokenizer import Tokenizer
from fenlei.tokenizer.normalizing import normalize

logger = logging.getLogger(__name__)

# These are function words. Negations and words of degree are not listed: they change the meaning.
_STOP_WORDS = (
    "a an the of to in on at by for from with as and or is are was were be been am it its this "
    "that these those "
    "的 了 着 地 得 之 其 及 与 和 或 在 是 于 以 把 被 这 那 这个 那个 以及 啊 呀 吧 呢 嘛"
)
_ENTRY = re.compile(r"(?P<word>\S+)(?:\s+(?P<frequency>[0-9]{1,12}))?(?:\s+[a-z]+)?")
_is_phrase = re.compile(r"[^\s\d]+(?: [^\s\d]+)+(?: [0-9]+)?(?: [a-z]+)?").fullmatch


def read_user_words(path: Path) -> dict[str, int | None]:
    """Read jieba's format: each line has a word, an optional frequency and an optional tag."""
    runs = Tokenizer(TokenizerSettings(segmenter="space"))
    words: dict[str, int | None] = {}
    unusable = []
    for number, line in enumerate(read_lines(path), 1):
        normalized = normalize(line)[0].strip()
        entry = _ENTRY.fullmatch(normalized)
        if entry and entry["frequency"] and int(entry["frequency"]) == 0:
            entry = None  # In jieba, 0 would split the word for every model in the process.
        if entry and not entry["word"].isascii() and runs.words(entry["word"]) == [entry["word"]]:
            words[entry["word"]] = int(entry["frequency"]) if entry["frequency"] else None
        elif (entry and "," not in entry["word"]) or (
            normalized.isascii() and _is_phrase(normalized)
        ):
            unusable.append(line.strip())
        elif normalized:
            raise DataError(
                f"Line {number} of {quoted(path)} is {quoted(line.strip())}. Write a word, then "
                "optionally a frequency above 0 and a tag, separated by spaces: 云计算 5 n"
            )
    if not words:
        raise DataError(f"{quoted(path)} has no Chinese word. Write one on each line.")
    if unusable:
        logger.warning(
            "Left out %s of %s: only Chinese words with no space or punctuation can be added",
            listed(unusable),
            quoted(path),
        )
    return words


def read_stop_words(path: Path) -> list[str]:
    words = _normalize_all(" ".join(read_lines(path)))
    if not words:
        raise DataError(f"{quoted(path)} has no stop word. Write one on each line.")
    return words


def built_in_stop_words() -> list[str]:
    return _normalize_all(_STOP_WORDS)


def _normalize_all(text: str) -> list[str]:
    return sorted(set(normalize(text)[0].split()))
