"""Turns words into ids."""

from collections.abc import Iterable, Sequence

import regex

from fenlei.tokenizer.words import NUMBER

PADDING_ID, UNKNOWN_ID = 0, 1
RESERVED = ("<PAD>", "<UNK>")

_FIRST_SPELLED = "\u2e80"
_has_meaning = regex.compile(r"[[\p{L}\p{So}]--\ufffd]", regex.V1).search


def can_be_spelled(word: str) -> bool:
    """Whether the word's characters mean something alone, as Chinese ones do."""
    return len(word) > 1 and word[-1] >= _FIRST_SPELLED


class Vocabulary:
    """Words in the order of the embedding table's rows, the reserved ones first."""

    def __init__(self, words: Sequence[str], stop_words: Iterable[str] = ()) -> None:
        self.words = list(words)
        self._ids = {word: index for index, word in enumerate(words)}
        self._stop_words = frozenset(stop_words)
        self._meaningless = frozenset(
            index
            for index, word in enumerate(words)
            if word in (*RESERVED, NUMBER) or not _has_meaning(word)
        )

    def __len__(self) -> int:
        return len(self.words)

    def look_up(self, words: Iterable[str]) -> list[int]:
        """One id a word, but none for a stop word, and an unknown Chinese word is spelled."""
        ids: list[int] = []
        find = self._ids.get
        for word in words:
            if index := find(word):
                ids.append(index)
            elif word in self._stop_words:
                continue
            elif word[-1] >= _FIRST_SPELLED:  # As can_be_spelled and spell, without the calls.
                for character in word:
                    ids.append(find(character, UNKNOWN_ID))
            else:
                ids.append(UNKNOWN_ID)
        return ids

    def spell(self, word: str) -> list[int]:
        return [self._ids.get(character, UNKNOWN_ID) for character in word]

    def count_ids(self, word: str) -> int:
        """How many ids `look_up` gives for the word."""
        return 1 if word in self._ids else len(self.look_up([word]))

    def knows_any(self, ids: Iterable[int]) -> bool:
        """Whether there is a known word, punctuation and digits aside."""
        return not self._meaningless.issuperset(ids)
