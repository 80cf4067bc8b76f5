"""Folds width, case and script, and remembers where each folded character came from."""

import unicodedata
from typing import NamedTuple

import regex
from opencc import OpenCC

_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_VARIATION = regex.compile(r"\p{Variation_Selector}")
# Accents, and Hangul vowels and finals: they may compose with the character before them.
_COMBINING = regex.compile(r"[\p{M}\u1160-\u11ff]")
_IRREGULAR = "\0"
_MOST_CACHED_CHARACTERS = 50_000

_simplify = OpenCC("t2s").convert


class Origins(NamedTuple):
    """For each folded character, the source characters that made it."""

    starts: list[int]
    ends: list[int]


def _fold_character(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cs":
        return "\ufffd"
    if category == "Cc":
        return " "
    if _INVISIBLE.match(character):
        return ""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", character).casefold())
    return folded.replace("’", "'")


class _RegularFolds(dict[int, str]):
    """A `str.translate` table, filled on demand, that marks what does not fold one to one."""

    def __missing__(self, code: int) -> str:
        folded = _fold_character(chr(code))
        if len(folded) != 1 or _COMBINING.match(folded):
            folded = _IRREGULAR
        if len(self) < _MOST_CACHED_CHARACTERS:
            self[code] = folded
        return folded


_regular_folds = _RegularFolds()


def fold(text: str) -> tuple[str, Origins | None]:
    """The folded text, with its origins unless every character kept its position."""
    if text.isascii():
        return text.lower(), None
    folded = text.translate(_regular_folds)
    origins = None
    if _IRREGULAR in folded:
        folded, origins = _fold_irregular(text, folded)
    # OpenCC's t2s keeps the number of code points, so the origins still hold.
    return _simplify(folded), origins


def _fold_irregular(text: str, marked: str) -> tuple[str, Origins]:
    characters: list[str] = []
    starts: list[int] = []
    ends: list[int] = []
    position = 0
    for regular in marked.split(_IRREGULAR):
        end = position + len(regular)
        characters += regular
        starts += range(position, end)
        ends += range(position + 1, end + 1)
        source, position = text[end : end + 1], end + 1
        if not source:
            break
        folded, start = _fold_character(source), end
        if characters and (_COMBINING.match(folded) or _VARIATION.match(source)):
            folded, start = unicodedata.normalize("NFC", characters.pop() + folded), starts.pop()
            ends.pop()
        characters += folded
        starts += [start] * len(folded)
        ends += [position] * len(folded)
    return "".join(characters), Origins(starts, ends)
