"""Splits folded text into words."""

import re
from collections.abc import Callable

import regex

# Folded text has no ASCII capitals, so no word can collide with these.
URL, EMAIL, NUMBER = "<URL>", "<EMAIL>", "<NUMBER>"

Segment = Callable[[str], list[str]]

# Unicode word rules: an apostrophe or a dot between letters, and a comma too between digits.
_ASCII_WORD = r"[a-z0-9_]++(?:(?:['.](?<=[a-z].)(?=[a-z])|['.,](?<=[0-9].)(?=[0-9]))[a-z0-9_]++)*+"
_LETTER = r"[[\p{L}\p{M}]--\p{Han}]"
_WORD_PART = r"[[\p{L}\p{M}\p{N}_]--\p{Han}]"
_WORD = (
    rf"{_WORD_PART}++"
    rf"(?:(?:['.](?<={_LETTER}.)(?={_LETTER})|['.,](?<=\d.)(?=\d)){_WORD_PART}++)*+"
)
_HAN_RUN = rf"(?:{_ASCII_WORD})?+\p{{Han}}++(?:\p{{Han}}++|{_ASCII_WORD}(?!{_WORD_PART}))*+"
_SYMBOL = r"\.{3}|\p{Regional_Indicator}{2}|[^\s\p{Cc}][\p{M}\p{Emoji_Modifier}]*+"

_find_runs_and_words = regex.compile(rf"({_HAN_RUN})|({_WORD}|{_SYMBOL})", regex.V1).findall
# The same rules where no Unicode property is needed, at a third of the cost.
_find_ascii_words = re.compile(rf"{_ASCII_WORD}|\.{{3}}|[!-~]").findall
split_characters: Segment = re.compile(rf"{_ASCII_WORD}|.").findall

_ADDRESS_PART = r"[a-z0-9\u00df-\u024f_%+'.-]"
_find_private = re.compile(
    r"(?P<URL>(?:(?:https?|ftp)://|(?<![a-z0-9])www\.(?=[a-z0-9]))[!#-;=?-~]*[a-z0-9/=_#-])"
    rf"|(?P<EMAIL>(?<!{_ADDRESS_PART}){_ADDRESS_PART}++@[a-z0-9-]++(?:\.[a-z0-9-]++)++)"
    r"|(?P<NUMBER>\d(?:[.,-]?\d){6,})"
).finditer
_find_long_number = re.compile(r"\d[\d.,-]{6}").search


def split_words(folded: str, segment: Segment) -> tuple[list[str], list[str]]:
    """The words as they stand in `folded`, and the key that each is looked up by.

    The two differ only for URLs, email addresses and long numbers, whose key is their kind.
    """
    if not ("@" in folded or "://" in folded or "www." in folded or _find_long_number(folded)):
        words = _split_plain(folded, segment)
        return words, words
    words, keys, position = [], [], 0
    for private in _find_private(folded):
        before = _split_plain(folded[position : private.start()], segment)
        words += [*before, private.group()]
        keys += [*before, f"<{private.lastgroup}>"]
        position = private.end()
    rest = _split_plain(folded[position:], segment)
    return words + rest, keys + rest


def _split_plain(folded: str, segment: Segment) -> list[str]:
    if folded.isascii():
        return _find_ascii_words(folded)
    words = []
    for run, word in _find_runs_and_words(folded):
        if word:
            words.append(word)
        else:
            words += segment(run)
    return words
