"""Keeps rare words, such as passwords and names, out of a model's vocabulary."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from importlib.metadata import distribution
from itertools import chain
from pathlib import Path

from fenlei.tokenizer.vocabulary import (
    RESERVED,
    Vocabulary,
    bucket_of,
    can_be_spelled,
    has_letters,
    is_piece,
    pieces_of,
)
from fenlei.tokenizer.words import EMAIL, NUMBER, URL

FEWEST_ROWS = 3
# So at most one unseen word in 32 shares a bucket with a training word, and passes for known.
_BUCKETS_A_WORD = 32
_FEWEST_BUCKETS = 4096


def protect_vocabulary(
    vocabulary: Vocabulary,
    labelled: Sequence[list[str]],
    unlabelled: Sequence[list[str]],
    public: Iterable[Collection[str]],
    max_words: int,
) -> Vocabulary:
    """Keep the entries that are public or in enough rows, and give the other words buckets.

    Each of the `labelled` texts keeps a known word, so that none of them is an unknown text.
    """
    needed = _words_of_unknown_texts(vocabulary, labelled)
    entries = _make_room(vocabulary.words, needed, max_words)
    private = set(entries) - {*RESERVED, URL, EMAIL, NUMBER}
    for words in public:
        private.difference_update(words)
    private -= _in_enough_rows({*map(tuple, labelled), *map(tuple, unlabelled)}, private)
    if not all(map(str.isascii, private)):
        private.difference_update(word for word, _ in segmenter_dictionary())
    hidden = [each for each in private if not (is_piece(each) or can_be_spelled(each))]
    buckets = max(_FEWEST_BUCKETS, _BUCKETS_A_WORD * len(hidden))
    kept = [each for each in entries if each not in private]
    kept += sorted({bucket_of(word, buckets) for word in hidden})
    standalone = (
        bucket_of(word, buckets) if word in private else word
        for word in needed
        if not _is_meaningful(word)
    )
    return Vocabulary(kept, vocabulary.stop_words, buckets, standalone)


def segmenter_dictionary() -> Iterator[tuple[str, int]]:
    """jieba's words with their frequencies. rjieba has the same."""
    path = Path(str(distribution("jieba").locate_file("jieba/dict.txt")))
    for word, frequency, _ in map(str.split, path.read_text("utf-8").splitlines()):
        yield word, int(frequency)


def _make_room(entries: list[str], needed: set[str], max_words: int) -> list[str]:
    """Add the needed words. In a full vocabulary, they replace up to a tenth of its rarest."""
    free = max_words + len(RESERVED) - len(entries)
    added = sorted(needed.difference(entries))[: free + max_words // 10]
    spare = [each for each in reversed(entries) if not (is_piece(each) or each in needed)]
    replaced = set(spare[: max(0, len(added) - free)]).difference(RESERVED)
    return [each for each in entries if each not in replaced] + added


def _in_enough_rows(texts: Collection[Sequence[str]], entries: set[str]) -> set[str]:
    """Copies of one text count as one row."""
    parts = {
        word: entries.intersection([word, *(word if can_be_spelled(word) else pieces_of(word))])
        for word in set(chain.from_iterable(texts))
    }
    rows: Counter[str] = Counter()
    for words in texts:
        rows.update(set().union(*map(parts.__getitem__, words)))
    return {entry for entry, count in rows.items() if count >= FEWEST_ROWS}


def _words_of_unknown_texts(vocabulary: Vocabulary, texts: Iterable[list[str]]) -> set[str]:
    """For each text with no stored word that has letters: its words, else numbers, else signs."""
    known = set(filter(_is_meaningful, vocabulary.words)).difference(RESERVED)
    needed: set[str] = set()
    for words in filter(known.isdisjoint, texts):
        kept = (word for word in words if word not in vocabulary.stop_words)
        parts = [part for word in kept for part in (word if can_be_spelled(word) else [word])]
        if known.isdisjoint(parts):
            numbers = [part for part in parts if part == NUMBER or part[0].isdigit()]
            needed.update(list(filter(_is_meaningful, parts)) or numbers or parts)
    return needed


def _is_meaningful(word: str) -> bool:
    return word != NUMBER and has_letters(word) is not None
