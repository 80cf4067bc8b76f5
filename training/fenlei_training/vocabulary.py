"""Chooses the words that a model will know."""

from collections import Counter
from collections.abc import Iterable

from fenlei.tokenizer.vocabulary import RESERVED, Vocabulary, can_be_spelled
from fenlei_training.settings import Settings

# Anything longer is a key, a hash or a held-down key, not a word.
_LONGEST_WORD = 32


def build_vocabulary(texts: Iterable[list[str]], settings: Settings) -> Vocabulary:
    """The most frequent words. A rare Chinese word is left out, and so read by its characters."""
    counts = Counter(word for words in texts for word in words)
    kept: Counter[str] = Counter()
    for word, count in counts.items():
        if can_be_spelled(word):
            for character in word:
                kept[character] += count
            if count < settings.min_chinese_count:
                continue
        if len(word) <= _LONGEST_WORD:
            kept[word] += count
    ranked = sorted(kept, key=lambda word: (-kept[word], word))
    return Vocabulary([*RESERVED, *ranked[: settings.max_words]])


def spell_words(vocabulary: Vocabulary) -> dict[int, list[int]]:
    """For each Chinese word's id, its characters' ids."""
    return {
        index: vocabulary.look_up(word)
        for index, word in enumerate(vocabulary.words)
        if can_be_spelled(word)
    }
