"""Chooses the words that a model will know."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, zip_longest

from fenlei.tokenizer.vocabulary import (
    LONGEST_WORD,
    RESERVED,
    Vocabulary,
    can_be_spelled,
    is_chinese,
    pieces_of,
)
from fenlei_training.settings import Settings

# A word of the unlabelled corpus alone needs this many uses to get a useful vector.
_FEWEST_CORPUS_USES = 5
# A larger set spells the words that it has once, and so learns to read words that it never saw.
_FEWEST_TOKENS_TO_SPELL = 40_000


def count_words(texts: Iterable[list[str]]) -> Counter[str]:
    """Uses of each word and, in Chinese words, of each character."""
    counts = Counter(chain.from_iterable(texts))
    for word, count in list(counts.items()):
        if can_be_spelled(word):
            for character in word:
                counts[character] += count
    return counts


def build_vocabulary(
    counts: Counter[str],
    corpus_counts: Counter[str],
    files: Sequence[Collection[str]],
    stop_words: Collection[str],
    settings: Settings,
) -> Vocabulary:
    """The training words, then those of the corpus and of vector files, most frequent first.

    A rare word with no vector from elsewhere is left out, if it can be spelled instead.
    """

    def ranked(uses: Counter[str]) -> list[str]:
        return sorted(uses, key=lambda word: (-uses[word], word))

    from_corpus = [w for w in ranked(corpus_counts) if corpus_counts[w] >= _FEWEST_CORPUS_USES]
    others = dict.fromkeys(
        word for words in zip_longest(from_corpus, *files) for word in words if word
    )
    pieces = _common_pieces(counts, settings)
    is_large = counts.total() > _FEWEST_TOKENS_TO_SPELL

    def is_kept(word: str) -> bool:
        if can_be_spelled(word):
            return counts[word] >= settings.min_chinese_count
        return counts[word] > 1 or not (is_large and pieces and _has_pieces(word))

    trained = (word for word in ranked(counts) if word in others or is_kept(word))
    removed = frozenset(stop_words)
    kept = [
        word
        for word in dict.fromkeys(chain(trained, others))
        if len(word) <= LONGEST_WORD and word not in removed
    ]
    return Vocabulary([*RESERVED, *kept[: settings.max_words - len(pieces)], *pieces], removed)


def _has_pieces(word: str) -> bool:
    return len(word) > 3 and word.isalpha() and not is_chinese(word)


def _common_pieces(words: Iterable[str], settings: Settings) -> list[str]:
    """Those that the most words share."""
    most = int(settings.piece_share * settings.max_words)
    if not most:
        return []
    shared = Counter(piece for word in filter(_has_pieces, words) for piece in pieces_of(word))
    # Ties in alphabetical order: the order of first use would spell the words out.
    ranked = sorted(shared, key=lambda piece: (-shared[piece], piece))
    return [piece for piece in ranked[:most] if shared[piece] > 1]


def spell_words(vocabulary: Vocabulary) -> dict[int, list[int]]:
    """For each Chinese word's id, its characters' ids."""
    return {
        index: vocabulary.spell(word)
        for index, word in enumerate(vocabulary.words)
        if can_be_spelled(word)
    }
