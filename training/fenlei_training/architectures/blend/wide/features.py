"""TF-IDF features that depend only on a text's ids, so that the graph needs only lookups."""

from itertools import chain, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from fenlei.inference.engine import Floats
from fenlei.tokenizer.vocabulary import PADDING_ID, Vocabulary, is_chinese, is_piece
from fenlei.tokenizer.windows import split_windows
from fenlei_training.data.vocabulary import spell_words

Ints = NDArray[np.int64]
Matrix: TypeAlias = sparse.csr_array  # noqa: UP040 (a `type` alias cannot be called)

# A word has about fifteen character n-grams, which must not outweigh the word itself.
_NGRAM_WEIGHT = 0.35
_PAIR_WEIGHT = 0.8
# Limits features times labels, which bounds the memory that training needs.
_MOST_WEIGHTS = 20_000_000


class Bags(NamedTuple):
    """Each text's counts of ids and of bigrams, normalized as the graph normalizes them."""

    ids: Matrix
    pairs: Matrix


class _Windows(NamedTuple):
    ids: Ints
    pair_keys: Ints
    starts: Ints  # Where each window starts in `ids`, and then where the last one ends.
    means: Matrix  # [texts, windows]: multiplying by it averages each text's windows


class Features:
    """A "pair" is a bigram: two adjacent words or, in Chinese, two adjacent characters."""

    def __init__(
        self, vocabulary: Vocabulary, texts: list[list[int]], window: int, label_count: int
    ) -> None:
        self._window = window
        self._size = len(vocabulary)
        spellings = spell_words(vocabulary)
        self.heads, self.tails = np.arange(self._size), np.arange(self._size)
        for word, characters in spellings.items():
            self.heads[word], self.tails[word] = characters[0], characters[-1]
        inside = [
            [a * self._size + b for a, b in pairwise(spellings.get(word, ()))]
            for word in range(self._size)
        ]
        windows = self._split(texts)
        counts = windows.means @ _count(windows.ids, windows.starts, self._size)
        uses = _uses(counts)
        seen = np.flatnonzero(uses)

        keys = np.concatenate([windows.pair_keys, *(inside[word] for word in seen if inside[word])])
        keys, repeats = np.unique(keys, return_counts=True)
        self.pair_keys = np.sort(
            keys[(-repeats).argsort(kind="stable")[: _MOST_WEIGHTS // label_count]]
        )
        inner_pairs = self._count_pairs(*_flatten(inside))
        self.pair_uses = _uses(windows.means @ self._count_pairs(windows.pair_keys, windows.starts))
        pair_uses = _uses(counts @ inner_pairs) + self.pair_uses
        self.pair_scales = _PAIR_WEIGHT * _idf(pair_uses, len(texts))

        finder = CountVectorizer(analyzer=_features_of, dtype=np.float32)
        finder.fit(vocabulary.words[word] for word in seen)
        own = Matrix(finder.transform(vocabulary.words))
        is_ngram = np.char.startswith(finder.get_feature_names_out().astype(str), "r")
        scales = np.where(is_ngram, _NGRAM_WEIGHT, 1) * _idf(_uses(counts @ own), len(texts))
        # [ids, features]; the pairs' features come last.
        self.of_ids = sparse.hstack(
            [own * scales, inner_pairs * self.pair_scales], "csr", np.float32
        )
        self.id_scales = _idf(uses, len(texts))
        # An id's energy is what it adds to the squared norm of a window's features.
        self.energies = (
            self.of_ids.power(2).sum(1) + np.float32(_PAIR_WEIGHT * self.id_scales.max()) ** 2 / 2
        )
        self.energies[PADDING_ID] = 0

    def count(self, texts: list[list[int]]) -> Bags:
        windows = self._split(texts)
        ids = _count(windows.ids, windows.starts, self._size)
        means = Matrix(windows.means * (ids @ self.energies) ** -0.5)
        return Bags(means @ ids, means @ self._count_pairs(windows.pair_keys, windows.starts))

    def expand(self, bags: Bags) -> Matrix:
        """Return the full feature matrix, as [texts, features]."""
        others = Matrix((bags.ids.shape[0], self.of_ids.shape[1] - len(self.pair_keys)))
        pairs = sparse.hstack([others, bags.pairs * self.pair_scales], "csr", np.float32)
        expanded = bags.ids @ self.of_ids + pairs
        expanded.indices, expanded.indptr = sparse.safely_cast_index_arrays(expanded)
        return expanded

    def per_id_and_pair(self, weights: Floats) -> tuple[Floats, Floats]:
        """Convert weights [features, labels] into weights for each id and for each pair."""
        return self.of_ids @ weights, weights[-len(self.pair_keys) :] * self.pair_scales[:, None]

    def _split(self, texts: list[list[int]]) -> _Windows:
        split = [split_windows(ids, self._window) for ids in texts]
        ids, starts = _flatten(list(chain.from_iterable(split)))
        following = np.roll(ids, -1)
        following[starts[1:] - 1] = PADDING_ID
        owned = np.array([len(windows) for windows in split])
        means = _count(np.arange(owned.sum()), np.r_[0, owned.cumsum()], int(owned.sum()))
        keys = self.tails[ids] * self._size + self.heads[following]
        return _Windows(ids, keys, starts, Matrix(means / owned[:, None].astype(np.float32)))

    def _count_pairs(self, keys: Ints, starts: Ints) -> Matrix:
        columns = np.searchsorted(self.pair_keys, keys).clip(max=len(self.pair_keys) - 1)
        counts = _count(columns, starts, len(self.pair_keys), self.pair_keys[columns] == keys)
        counts.eliminate_zeros()
        return counts


def _features_of(entry: str) -> list[str]:
    """Return an entry's features, prefixed by kind: w (word), c (character) or r (n-gram)."""
    if is_piece(entry):
        return [f"r{entry[1:4]}", f"r{entry[1:5]}", *[f"r{entry[2:5]}"] * (entry[4] == " ")]
    if entry.startswith("<") and len(entry) > 1:
        return [f"w{entry}"]
    if is_chinese(entry):
        return [f"w{entry}", *(f"c{each}" for each in entry)]
    spaced = f" {entry} "
    runs = (spaced[at : at + size] for size in (3, 4, 5) for at in range(len(spaced) - size + 1))
    return [f"w{entry}", *(f"r{run}" for run in runs)]


def _flatten(lists: list[list[int]]) -> tuple[Ints, Ints]:
    return np.fromiter(chain.from_iterable(lists), np.int64), np.cumsum([0, *map(len, lists)])


def _count(columns: Ints, starts: Ints, width: int, kept: NDArray[np.bool] | None = None) -> Matrix:
    ones = np.ones(len(columns), np.float32) if kept is None else kept.astype(np.float32)
    counts = Matrix((ones, columns, starts), (len(starts) - 1, width), copy=True)
    counts.sum_duplicates()
    return counts


def _uses(counts: Matrix) -> Ints:
    """Return each column's document frequency."""
    return np.bincount(counts.indices, minlength=counts.shape[1])


def _idf(uses: Ints, rows: int) -> Floats:
    return np.asarray(1 + np.log((1 + rows) / (1 + uses.clip(max=rows))), np.float32)
