"""Splits normalized text into words."""

import re
from collections.abc import Callable

import regex

# Normalized text has no ASCII capitals, so no word can collide with these.
URL, EMAIL, NUMBER = "<URL>", "<EMAIL>", "<NUMBER>"

Segment = Callable[[str], list[str]]

_HAN = "々〇\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# Patterns run three times faster in `re` than in `regex`, but its \w leaves out the marks.
_MARKS = "".join(regex.findall(r"\p{M}", "".join(map(chr, range(0x3100)))))

# Unicode word rules: an apostrophe or a dot between letters, and a comma too between digits.
_ASCII_WORD = r"[a-z0-9_]+(?:(?:['.](?<=[a-z].)(?=[a-z])|['.,](?<=[0-9].)(?=[0-9]))[a-z0-9_]+)*"
_WORD_PART = rf"[^\W{_HAN}]"
_JOINER = rf"['.](?<=[^\d_].)(?=[^\W\d_{_HAN}])|['.,](?<=\d.)(?=\d)"
_WORD = rf"{_WORD_PART}+(?:(?:[{_MARKS}]+|{_JOINER}){_WORD_PART}*)*"
_MIXED_RUN = rf"(?:{_ASCII_WORD})?[{_HAN}]+(?:[{_HAN}]+|{_ASCII_WORD}(?!{_WORD_PART}))*"
_FLAG, _SKIN_TONES = "[\U0001f1e6-\U0001f1ff]{2}", "\U0001f3fb-\U0001f3ff"
_SYMBOL = rf"\.{{3}}|{_FLAG}|\S[{_MARKS}{_SKIN_TONES}]*"

_find_runs_and_words = re.compile(
    rf"([{_HAN}]+(?![{_HAN}a-z0-9_]))|({_MIXED_RUN})|({_WORD}|{_SYMBOL})"
).findall
# These are the same rules for ASCII text, at half the cost.
_find_ascii_words = re.compile(rf"{_ASCII_WORD}|\.{{3}}|[!-~]").findall
split_characters: Segment = re.compile(rf"{_ASCII_WORD}|.", re.IGNORECASE).findall

_ADDRESS_PART = r"[a-z0-9\u00df-\u024f_%+'.-]"
_ADDRESSES = (
    r"(?P<URL>(?:(?:https?|ftp)://|(?<![a-z0-9])www\.(?=[a-z0-9]))[!#-;=?-~]*[a-z0-9/=_#-])"
    rf"|(?P<EMAIL>(?<!{_ADDRESS_PART}){_ADDRESS_PART}+@[a-z0-9-]+(?:\.[a-z0-9-]+)+)"
)
# The key says whether spaced digits, as in "(555) 017 3864", are one number. In format 1, no.
_FIND_PRIVATE = {
    is_spaced: re.compile(rf"{_ADDRESSES}|(?P<NUMBER>\d(?:(?:{gap})?\d){{6,}})").finditer
    for is_spaced, gap in ((False, "[.,-]"), (True, r"[.,]|[\s()\u2010-\u2015-]{1,3}"))
}
_may_have_long_number = re.compile(r"\d[\d\s.,()\u2010-\u2015-]{6}").search


def split_words(
    normalized: str, segment: Segment, spaced_numbers: bool
) -> tuple[list[str], list[str]]:
    """Return the words as they appear in `normalized`, and each one's key in the vocabulary.

    The two differ only for URLs, email addresses and long numbers, whose key is a placeholder.
    """
    if not (
        "@" in normalized
        or "://" in normalized
        or "www." in normalized
        or _may_have_long_number(normalized)
    ):
        words = _split_plain(normalized, segment)
        return words, words
    words, keys, position = [], [], 0
    for private in _FIND_PRIVATE[spaced_numbers](normalized):
        before = _split_plain(normalized[position : private.start()], segment)
        words += [*before, private.group()]
        keys += [*before, f"<{private.lastgroup}>"]
        position = private.end()
    rest = _split_plain(normalized[position:], segment)
    return words + rest, keys + rest


def _split_plain(normalized: str, segment: Segment) -> list[str]:
    words = []
    if normalized.isascii():
        for chunk in normalized.split():  # Most need no pattern.
            if chunk.isalnum():
                words.append(chunk)
            else:
                words += _find_ascii_words(chunk)
        return words
    for chinese, mixed, word in _find_runs_and_words(normalized):
        if chinese:
            words += segment(chinese)
        elif word:
            words.append(word)
        else:
            # The dictionaries spell their mixed words, such as T恤, in capitals.
            words += map(str.lower, segment(mixed.upper()))
    return words
