"""Makes perturbed copies of texts, on which models differ more than on the texts themselves."""

import random
from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise

from fenlei.tokenizer import Tokenizer, cut_pieces
from fenlei.tokenizer.vocabulary import is_chinese

Words = list[str]

_LONGEST_SPAN, _LONGEST_COPY = 12, 40
_MOST_SOURCES = 30_000
_REPLACED_SHARE = 0.15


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
    return [_spliced(texts, 1 + number % 2, chooser) for number in range(count)]


def _spliced(texts: Sequence[Words], count: int, chooser: random.Random) -> Words:
    spans = (span(chooser.choice(texts), _LONGEST_SPAN, chooser) for _ in range(count))
    return list(chain.from_iterable(spans))


def make_copies(
    texts: Sequence[str],
    tokenizer: Tokenizer,
    known_words: Sequence[str],
    tokens: int,
    chooser: random.Random,
) -> list[str]:
    """Make texts of about this many tokens in all: whole texts, spans and splices of the given.

    Some words are replaced, half by words of the texts and half by `known_words`.
    """
    chosen = chooser.sample(texts, min(len(texts), _MOST_SOURCES))
    pieces = (chooser.choice(list(cut_pieces(text))) for text in chosen)
    sources = [own for piece in pieces if (own := _as_written(piece, tokenizer))]
    known = [word if is_chinese(word) else f" {word} " for word in known_words]

    def replacement() -> str:
        return chooser.choice(
            known if known and chooser.random() < 0.5 else chooser.choice(sources)
        )

    copies: list[str] = []
    while sources and tokens > 0:
        if len(copies) % 3:
            words = _spliced(sources, len(copies) % 3, chooser)
        else:
            words = chooser.choice(sources)
            words = words[chooser.randint(0, max(0, len(words) - _LONGEST_COPY)) :][:_LONGEST_COPY]
        changed = (replacement() if chooser.random() < _REPLACED_SHARE else each for each in words)
        copies.append("".join(changed))
        tokens -= len(words)
    return copies


def _as_written(piece: str, tokenizer: Tokenizer) -> Words:
    """Cut a text at its tokens, so that a model with any tokenizer can read them joined again."""
    starts = tokenizer.locate(piece)[1]
    words = (piece[start:end] for start, end in pairwise([*starts, len(piece)]))
    return [word + " " * (word[-1].isalnum() and not is_chinese(word[-1])) for word in words]
