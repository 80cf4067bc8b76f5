"""Makes perturbed copies of texts, on which models differ more than on the texts themselves."""

import random
from collections import Counter
from collections.abc import Sequence
from itertools import chain

Words = list[str]

_LONGEST_SPAN = 12


def span(words: Words, longest: int, chooser: random.Random) -> Words:
    size = chooser.randint(1, min(len(words), longest))
    start = chooser.randint(0, len(words) - size)
    return words[start : start + size]


def common_words(texts: Sequence[Words], count: int) -> Words:
    """A language's commonest words include its negations and conjunctions."""
    uses = Counter(word for word in chain.from_iterable(map(set, texts)) if word[0].isalpha())
    return sorted(uses, key=lambda word: (-uses[word], word))[:count]


def perturb(texts: Sequence[Words], count: int, chooser: random.Random) -> list[Words]:
    """Make spans of the texts, and splices of two spans."""

    def any_span() -> Words:
        return span(chooser.choice(texts), _LONGEST_SPAN, chooser)

    return [any_span() + (any_span() if number % 2 else []) for number in range(count)]
