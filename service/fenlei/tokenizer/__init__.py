"""The one route from a text to its words, for training and for serving."""

from collections.abc import Iterator
from itertools import accumulate

import regex

from fenlei.bundle import TokenizerSettings
from fenlei.tokenizer.normalizing import Origins, normalize
from fenlei.tokenizer.segmenters import load_segmenter
from fenlei.tokenizer.words import split_words

# Tokens, where each starts, and where each ends.
Spans = tuple[list[str], list[int], list[int]]

# Bounds what a segmenter is given, and how long one step holds up a server.
PIECE_CHARACTERS = 2000
_BREAKS = [regex.compile(pattern, regex.REVERSE) for pattern in (r"[\s。、]", r"\p{Han}")]


def cut_pieces(text: str) -> Iterator[str]:
    """Pieces of bounded length, cut between words where there is a break."""
    start = 0
    while len(text) - start > PIECE_CHARACTERS:
        limit = start + PIECE_CHARACTERS
        found = (pattern.search(text, limit - PIECE_CHARACTERS // 2, limit) for pattern in _BREAKS)
        end = next((match.end() for match in found if match), limit)
        yield text[start:end]
        start = end
    yield text[start:]


class Tokenizer:
    def __init__(self, settings: TokenizerSettings) -> None:
        self.settings = settings
        self._segment = load_segmenter(settings.segmenter, settings.user_words)

    def words(self, text: str) -> list[str]:
        """The text's tokens, normalized for the look-up."""
        if len(text) > PIECE_CHARACTERS:
            return [word for piece in cut_pieces(text) for word in self.words(piece)]
        normalized, origins = normalize(text)
        words, keys = split_words(normalized, self._segment, self.settings.spaced_numbers)
        return keys if origins is None else _merge(keys, *_locate(normalized, words), origins)[0]

    def locate(self, piece: str) -> Spans:
        """The same tokens for one of `cut_pieces`, and where each stands in it."""
        normalized, origins = normalize(piece)
        words, keys = split_words(normalized, self._segment, self.settings.spaced_numbers)
        starts, ends = _locate(normalized, words)
        return (keys, starts, ends) if origins is None else _merge(keys, starts, ends, origins)


def _locate(normalized: str, words: list[str]) -> tuple[list[int], list[int]]:
    ends = list(accumulate(map(len, words)))
    if ends and ends[-1] == len(normalized):  # Nothing lies between them.
        return [0, *ends[:-1]], ends
    starts, ends, end = [], [], 0
    for word in words:
        starts.append(start := normalized.index(word, end))
        ends.append(end := start + len(word))
    return starts, ends


def _merge(words: list[str], firsts: list[int], afters: list[int], origins: Origins) -> Spans:
    """Move spans onto the source text, and join the words that share a source character."""
    keys: list[str] = []
    starts: list[int] = []
    ends: list[int] = []
    for word, first, after in zip(words, firsts, afters, strict=True):
        start, end = origins.starts[first], origins.ends[after - 1]
        if ends and start < ends[-1]:
            keys[-1] += word
            ends[-1] = end
        else:
            keys.append(word)
            starts.append(start)
            ends.append(end)
    return keys, starts, ends
