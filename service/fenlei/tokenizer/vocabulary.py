"""Turns words into ids."""

import zlib
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import regex

from fenlei.tokenizer.words import NUMBER

PADDING_ID, UNKNOWN_ID = 0, 1
RESERVED = ("<PAD>", "<UNK>")
# Anything longer is a key, a hash or a held-down key, not a word.
LONGEST_WORD = 32

_FIRST_SPELLED = "\u2e80"
has_letters = regex.compile(r"[[\p{L}\p{So}]--\ufffd]", regex.V1).search


def is_chinese(word: str) -> bool:
    return word[-1] >= _FIRST_SPELLED


def pieces_of(word: str) -> list[str]:
    """A word's overlapping runs of four letters, with a space at each end of the word.

    The brackets keep a piece from colliding with a word.
    """
    spaced = f" {word} " if len(word) <= LONGEST_WORD else ""
    return [f"[{spaced[start : start + 4]}]" for start in range(len(spaced) - 3)]


def is_piece(entry: str) -> bool:
    return len(entry) == 6 and entry[0] == "["


def bucket_of(word: str, buckets: int) -> str:
    """The entry that stands for a word too rare to be stored. Many words share each one.

    Scripts have separate buckets, so that a script that training never saw stays unknown.
    """
    kind = "W" if has_letters(word) else ""
    return f"<#{kind}{ord(word[0]).bit_length()}:{zlib.crc32(word.encode()) % buckets}>"


def is_bucket(entry: str) -> bool:
    return entry.startswith("<#")


def can_be_spelled(word: str) -> bool:
    """Whether the word's characters mean something alone, as Chinese ones do."""
    return len(word) > 1 and is_chinese(word)


class Vocabulary:
    """Words in the order of the embedding table's rows, the reserved ones first."""

    def __init__(
        self,
        words: Sequence[str],
        stop_words: Iterable[str] = (),
        buckets: int = 0,
        standalone: Iterable[str] = (),
    ) -> None:
        """`standalone` are entries without letters that made up whole training rows."""
        self.words = list(words)
        self.stop_words = frozenset(stop_words)
        self.buckets = buckets
        self.standalone = frozenset(standalone)
        self._ids = {word: index for index, word in enumerate(words)}
        self._are_pieces = list(map(is_piece, words))
        self._has_pieces = any(self._are_pieces)
        self._meaningless = frozenset(
            index
            for index, word in enumerate(words)
            if (word in (*RESERVED, NUMBER) or not has_letters(word))
            and word not in self.standalone
        )

    def __len__(self) -> int:
        return len(self.words)

    def look_up(self, words: Iterable[str]) -> list[int]:
        """One id a word, and none for a stop word.

        A word that is not stored is spelled by its characters if it is Chinese. Any other gets
        its bucket's id, or else the unknown id, and then the ids of its known pieces.
        """
        ids: list[int] = []
        find = self._ids.get
        for word in words:
            if index := find(word):
                ids.append(index)
            elif word in self.stop_words:
                continue
            elif word[-1] >= _FIRST_SPELLED:  # As can_be_spelled and spell, without the calls.
                for character in word:
                    ids.append(find(character) or self._find_bucket(character))
            else:
                ids.append(self._find_bucket(word))
                if self._has_pieces:
                    ids += filter(None, map(find, pieces_of(word)))
        return ids

    def spell(self, word: str) -> list[int]:
        return [self._ids.get(character) or self._find_bucket(character) for character in word]

    def _find_bucket(self, word: str) -> int:
        if not self.buckets:
            return UNKNOWN_ID
        return self._ids.get(bucket_of(word, self.buckets), UNKNOWN_ID)

    def look_up_with_bounds(self, words: list[str]) -> tuple[list[int], list[int] | None]:
        """The ids, and where each word's start and the last one's end; None if each has one."""
        found: list[Any] = list(map(self._ids.get, words))
        if None not in found:
            return found, None
        ids, bounds = [], [0]
        for word, index in zip(words, found, strict=True):
            if index:
                ids.append(index)
            else:
                ids += self.look_up([word])
            bounds.append(len(ids))
        return ids, bounds

    def knows_any(self, ids: Iterable[int]) -> bool:
        """Whether there is a known word. Punctuation and digits count only if standalone."""
        return not self._meaningless.issuperset(ids)

    def count_words(self, texts: list[list[int]]) -> tuple[int, int]:
        """The pieces that spell a word are not words, but a Chinese word's characters are."""
        ids = list(chain.from_iterable(texts))
        unknown = ids.count(UNKNOWN_ID)
        return len(ids) - unknown - sum(map(self._are_pieces.__getitem__, ids)), unknown
