"""Splits a text into words, in the same way for training and for serving."""

from collections.abc import Iterator
from itertools import accumulate

import regex

from fenlei.bundle import TokenizerSettings
from fenlei.tokenizer.normalizing import Origins, normalize
from fenlei.tokenizer.segmenters import load_segmenter
from fenlei.tokenizer.words import split_words

# The tokens, their start offsets and their end offsets.
Spans = tuple[list[str], list[int], list[int]]

# This limits a segmenter's input, and so how long one step can block the server's event loop.
PIECE_CHARACTERS = 2000
_BREAKS = [regex.compile(pattern, regex.REVERSE) for pattern in (r"[\s。、]", r"\p{Han}")]


def cut_pieces(text: str) -> Iterator[str]:
    """Yield pieces of at most `PIECE_CHARACTERS`, cut between words where possible."""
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
        """Return the text's tokens, normalized for lookup in the vocabulary."""
        if len(text) > PIECE_CHARACTERS:
            return [word for piece in cut_pieces(text) for word in self.words(piece)]
        normalized, origins = normalize(text)
        words, keys = split_words(normalized, self._segment, self.settings.spaced_numbers)
        return keys if origins is None else _merge(keys, *_locate(normalized, words), origins)[0]

    def locate(self, piece: str) -> Spans:
        """Return the tokens of one piece from `cut_pieces`, with their offsets in it."""
        normalized, origins = normalize(piece)
        words, keys = split_words(normalized, self._segment, self.settings.spaced_numbers)
        starts, ends = _locate(normalized, words)
        return (keys, starts, ends) if origins is None else _merge(keys, starts, ends, origins)


def _locate(normalized: str, words: list[str]) -> tuple[list[int], list[int]]:
    ends = list(accumulate(map(len, words)))
    if ends and ends[-1] == len(normalized):  # There are no gaps between the words.
        return [0, *ends[:-1]], ends
    starts, ends, end = [], [], 0
    for word in words:
        starts.append(start := normalized.index(word, end))
        ends.append(end := start + len(word))
    return starts, ends


def _merge(words: list[str], firsts: list[int], afters: list[int], origins: Origins) -> Spans:
    """Map offsets back to the original text, merging words that share an original character."""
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
