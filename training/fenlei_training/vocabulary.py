"""Chooses the words that a model will know."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, zip_longest

from fenlei.tokenizer.vocabulary import RESERVED, Vocabulary, can_be_spelled
from fenlei_training.settings import Settings

# Anything longer is a key, a hash or a held-down key, not a word.
_LONGEST_WORD = 32
# A word of the unlabelled corpus alone needs this many uses to get a useful vector.
_FEWEST_CORPUS_USES = 5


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

    A rare Chinese word with no vector from elsewhere is left out, and so read by its characters.
    """

    def ranked(uses: Counter[str]) -> list[str]:
        return sorted(uses, key=lambda word: (-uses[word], word))

    from_corpus = [w for w in ranked(corpus_counts) if corpus_counts[w] >= _FEWEST_CORPUS_USES]
    others = dict.fromkeys(
        word for words in zip_longest(from_corpus, *files) for word in words if word
    )
    trained = (
        word
        for word in ranked(counts)
        if not can_be_spelled(word) or counts[word] >= settings.min_chinese_count or word in others
    )
    removed = frozenset(stop_words)
    kept = [
        word
        for word in dict.fromkeys(chain(trained, others))
        if len(word) <= _LONGEST_WORD and word not in removed
    ]
    return Vocabulary([*RESERVED, *kept[: settings.max_words]], removed)


def spell_words(vocabulary: Vocabulary) -> dict[int, list[int]]:
    """For each Chinese word's id, its characters' ids."""
    return {
        index: vocabulary.spell(word)
        for index, word in enumerate(vocabulary.words)
        if can_be_spelled(word)
    }
