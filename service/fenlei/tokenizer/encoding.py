"""Turns texts into ids, offsets and windows, whichever kind of vocabulary a model has."""

import re
from collections.abc import Generator, Iterable, Iterator
from itertools import accumulate, chain
from typing import NamedTuple, Protocol

from fenlei.results import Offsets
from fenlei.tokenizer import PIECE_CHARACTERS, Tokenizer, cut_pieces
from fenlei.tokenizer.windows import slice_texts, split_windows

_replace_surrogates = re.compile("[\ud800-\udfff]").sub
_has_astral = re.compile("[\U00010000-\U0010ffff]").search


class Lookup(Protocol):
    """A vocabulary of words or of subwords. One word may have any number of ids."""

    words: list[str]

    def __len__(self) -> int: ...

    def look_up(self, words: Iterable[str]) -> list[int]: ...

    def look_up_with_bounds(self, words: list[str]) -> tuple[list[int], list[int] | None]:
        """Return the ids, with the `bounds` of `Located`."""

    def knows_any(self, ids: Iterable[int]) -> bool:
        """Whether a text with these ids can be classified."""

    def count_words(self, texts: list[list[int]]) -> tuple[int, int]:
        """Count the known and the unknown words in the texts' ids."""


class Located(NamedTuple):
    """The tokens of one piece of a text, as the caller wrote them, with their offsets and ids."""

    texts: list[str]
    starts: list[int]
    ends: list[int]
    ids: list[int]
    # Where each token's ids start, and where the last one's end; None if each has one id.
    bounds: list[int] | None


class TextEncoder:
    def __init__(self, tokenizer: Tokenizer, vocabulary: Lookup, window: int) -> None:
        self.tokenizer = tokenizer
        self.vocabulary = vocabulary
        self.window = window

    def encode(self, text: str) -> list[int]:
        return self.vocabulary.look_up(self.tokenizer.words(text))

    def encode_all(self, texts: list[str]) -> Generator[None, None, list[list[int]]]:
        """Return each text's ids, and pause after every `PIECE_CHARACTERS` of work."""
        if len(texts) == 1 and len(texts[0]) <= PIECE_CHARACTERS:
            return [self.encode(texts[0])]
        ids: list[list[int]] = []
        for part in slice_texts(texts, PIECE_CHARACTERS):
            if ids:
                yield
            if len(part[0]) > PIECE_CHARACTERS:
                ids.append([])
                for piece in cut_pieces(part[0]):
                    ids[-1] += self.encode(piece)
                    yield
            else:  # Split all, then look up all, so that each step's tables stay in the cache.
                ids += map(self.vocabulary.look_up, list(map(self.tokenizer.words, part)))
        return ids

    def locate(self, text: str, offsets: Offsets) -> Iterator[Located]:
        offset = 0
        for piece in cut_pieces(text):
            if not piece.isascii():
                piece = _replace_surrogates("\ufffd", piece)
            words, starts, ends = self.tokenizer.locate(piece)
            texts = [piece[start:end] for start, end in zip(starts, ends, strict=True)]
            positions: range | list[int] = range(offset, offset + len(piece) + 1)
            if offsets == "utf16" and _has_astral(piece):
                sizes = (1 + (each > "\uffff") for each in piece)
                positions = list(accumulate(sizes, initial=offset))
            if positions[-1] != len(piece):
                starts, ends = ([positions[at] for at in each] for each in (starts, ends))
            offset = positions[-1]
            yield Located(texts, starts, ends, *self.vocabulary.look_up_with_bounds(words))

    def split(self, texts: list[list[int]]) -> tuple[list[list[int]], list[int]]:
        """Return all windows, and how many each text has. An unknown text has none."""
        knows_any, window = self.vocabulary.knows_any, self.window
        for ids in texts:
            if len(ids) > window or not knows_any(ids):
                break
        else:
            return texts, [1] * len(texts)
        split = [split_windows(ids, window) if knows_any(ids) else [] for ids in texts]
        return list(chain.from_iterable(split)), list(map(len, split))
