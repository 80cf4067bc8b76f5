"""Turns words into the ids of an encoder's subwords."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate, chain

from fenlei.tokenizer.vocabulary import LONGEST_WORD, RESERVED, UNKNOWN_ID, has_letters
from fenlei.tokenizer.words import EMAIL, NUMBER, URL

# What the encoder reads in place of a private token.
_STAND_INS = {URL: "url", EMAIL: "email", NUMBER: "123"}
_CACHED_WORDS = 100_000


class SubwordVocabulary:
    """Each word is split alone, so that every subword belongs to one of the caller's own words.

    The stored tokenizer has its unknown token first. Its ids are moved up by one, past padding.
    """

    def __init__(
        self, definition: str, stop_words: Iterable[str] = (), standalone: Iterable[str] = ()
    ) -> None:
        """`standalone` are subwords without letters that made up whole training rows."""
        from tokenizers import Tokenizer

        self.definition = definition
        self.standalone = frozenset(standalone)
        self._tokenizer = Tokenizer.from_str(definition)
        self._stop_words = frozenset(stop_words)
        others = range(1, self._tokenizer.get_vocab_size())
        self.words = [*RESERVED, *(self._tokenizer.decode([each]).strip() for each in others)]
        self._meaningful = frozenset(
            index
            for index, word in enumerate(self.words)
            if index >= len(RESERVED) and (has_letters(word) or word in self.standalone)
        )
        self._split_cached = lru_cache(_CACHED_WORDS)(self._split)

    def __len__(self) -> int:
        return len(self.words)

    def look_up(self, words: Iterable[str]) -> list[int]:
        return list(chain.from_iterable(map(self._ids_of, words)))

    def look_up_with_bounds(self, words: list[str]) -> tuple[list[int], list[int] | None]:
        ids = list(map(self._ids_of, words))
        return list(chain.from_iterable(ids)), [0, *accumulate(map(len, ids))]

    def knows_any(self, ids: Iterable[int]) -> bool:
        return not self._meaningful.isdisjoint(ids)

    def count_words(self, texts: list[list[int]]) -> tuple[int, int]:
        """Subwords are counted, since an encoder can spell nearly every word."""
        unknown = sum(ids.count(UNKNOWN_ID) for ids in texts)
        return sum(map(len, texts)) - unknown, unknown

    def _ids_of(self, word: str) -> list[int]:
        return self._split_cached(word) if len(word) <= LONGEST_WORD else self._split(word)

    def _split(self, word: str) -> list[int]:
        if word in self._stop_words:
            return []
        # Split alone, a word is read as if a space led it. Signs and Chinese words have none.
        is_attached = not word[0].isalnum() or "\u4e00" <= word[0] <= "\u9fff"
        if is_attached and word not in _STAND_INS and (own := self._tokenizer.token_to_id(word)):
            return [own + 1]
        pieces = self._tokenizer.encode(_STAND_INS.get(word, word), add_special_tokens=False).ids
        # A subword that is only a space marks a word's start, which running Chinese text lacks.
        return [each + 1 for each in pieces if self.words[each + 1]] or [UNKNOWN_ID]
