"""The one route from a text to its words, for training and for serving."""

from collections.abc import Iterator

import regex
from pydantic import BaseModel, ConfigDict

from fenlei.tokenizer.folding import Origins, fold
from fenlei.tokenizer.segmenters import SegmenterName, load_segmenter
from fenlei.tokenizer.words import split_words

Span = tuple[int, int]

# Bounds what a segmenter is given, and how long one step holds up a server.
PIECE_CHARACTERS = 2000
_BREAKS = [regex.compile(pattern, regex.REVERSE) for pattern in (r"[\s。、]", r"\p{Han}")]


class TokenizerSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    segmenter: SegmenterName = "rjieba"
    # Both are folded. A user's word has its frequency, or None for one that keeps it whole.
    user_words: dict[str, int | None] = {}
    stop_words: list[str] = []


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
        """The text's tokens, folded for the look-up."""
        if len(text) > PIECE_CHARACTERS:
            return [word for piece in cut_pieces(text) for word in self.words(piece)]
        folded, origins = fold(text)
        words, keys = split_words(folded, self._segment)
        return keys if origins is None else _merge(keys, _locate(folded, words), origins)[0]

    def locate(self, piece: str) -> tuple[list[str], list[Span]]:
        """The same tokens for one of `cut_pieces`, and where each stands in it."""
        folded, origins = fold(piece)
        words, keys = split_words(folded, self._segment)
        spans = _locate(folded, words)
        return (keys, spans) if origins is None else _merge(keys, spans, origins)


def _locate(folded: str, words: list[str]) -> list[Span]:
    spans = []
    end = 0
    for word in words:
        start = folded.index(word, end)
        end = start + len(word)
        spans.append((start, end))
    return spans


def _merge(keys: list[str], spans: list[Span], origins: Origins) -> tuple[list[str], list[Span]]:
    """Move spans onto the source text, and join the words that share a source character."""
    merged_keys: list[str] = []
    merged_spans: list[Span] = []
    for key, (first, after) in zip(keys, spans, strict=True):
        start, end = origins.starts[first], origins.ends[after - 1]
        if merged_spans and start < merged_spans[-1][1]:
            key, start = merged_keys.pop() + key, merged_spans.pop()[0]
        merged_keys.append(key)
        merged_spans.append((start, end))
    return merged_keys, merged_spans
