"""Normalizes width, case and traditional characters, keeping offsets into the original text."""

import re
import unicodedata
from typing import NamedTuple

import regex
from opencc import OpenCC

_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_VARIATION = regex.compile(r"\p{Variation_Selector}")
# Accents, and Hangul vowels and finals, may compose with the character before them.
_COMBINING = regex.compile(r"[\p{M}\u1160-\u11ff]")
_IRREGULAR = "\0"
_MOST_CACHED_CHARACTERS = 50_000

_simplify = OpenCC("t2s").convert
# OpenCC changes these only inside certain phrases.
_TRADITIONAL_IN_PHRASES = "哩坏沈甦瞭藉衹覆"


def _common_traditional_characters() -> str:
    common = [chr(code) for code in range(0x4E00, 0xA000)]
    simplified = _simplify(" ".join(common)).split()
    return "".join(old for old, new in zip(common, simplified, strict=True) if old != new)


# Searching for what needs a change is several times faster than normalizing every character.
_replace_unusual = re.compile("[^ -@\\[-~\u4e00-\u9fff、。“”《》【】—·]+").sub
_may_be_traditional = re.compile(
    f"[{_common_traditional_characters()}{_TRADITIONAL_IN_PHRASES}"
    "\u3400-\u4dbf\uf900-\ufaff\U00020000-\U0003ffff]"
).search


class Origins(NamedTuple):
    """For each normalized character, the span of the original text that it came from."""

    starts: list[int]
    ends: list[int]


def _normalize_character(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cs":
        return "\ufffd"
    if category == "Cc":
        return " "
    if _INVISIBLE.match(character):
        return ""
    normalized = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", character).casefold())
    return normalized.replace("’", "'")


class _RegularForms(dict[int, str]):
    """A lazy `str.translate` table. It marks characters that do not normalize one to one."""

    def __missing__(self, code: int) -> str:
        normalized = _normalize_character(chr(code))
        if len(normalized) != 1 or _COMBINING.match(normalized):
            normalized = _IRREGULAR
        if len(self) < _MOST_CACHED_CHARACTERS:
            self[code] = normalized
        return normalized


_regular_forms = _RegularForms()


def _normalize_regular(run: re.Match[str]) -> str:
    return run[0].translate(_regular_forms)


def normalize(text: str) -> tuple[str, Origins | None]:
    """Return the normalized text and its origins, which are None if no character moved."""
    if text.isascii():
        return text.lower(), None
    # Most Chinese texts need no other change than these, which save a call for each mark.
    plain = text.replace("，", ",").replace("？", "?").replace("！", "!").replace("：", ":")
    normalized = _replace_unusual(_normalize_regular, plain)
    origins = None
    if _IRREGULAR in normalized:
        normalized, origins = _normalize_irregular(text, normalized)
    # OpenCC's t2s keeps the number of code points, so the origins still hold.
    return _simplify(normalized) if _may_be_traditional(normalized) else normalized, origins


def _normalize_irregular(text: str, marked: str) -> tuple[str, Origins]:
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
        normalized, start = _normalize_character(source), end
        if characters and (_COMBINING.match(normalized) or _VARIATION.match(source)):
            normalized, start = (
                unicodedata.normalize("NFC", characters.pop() + normalized),
                starts.pop(),
            )
            ends.pop()
        characters += normalized
        starts += [start] * len(normalized)
        ends += [position] * len(normalized)
    return "".join(characters), Origins(starts, ends)
