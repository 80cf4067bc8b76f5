"""Finds the words, such as "not", after which the transformer reverses what blend says.

Blend is often sure and wrong on those, and validation rows have too few to show it. So each common
word is put before phrases on which both stages agree. No list of words is needed.
"""

import random
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fenlei.inference.cascade import MULTI_LABEL_BOUNDARY
from fenlei.inference.engine import Floats
from fenlei_training.data.perturbing import Words, common_words, span

# Gives a stage's calibrated logits for texts.
Predict = Callable[[list[Words]], Floats]

_CANDIDATE_PHRASES, _CLEAR_PHRASES, _LONGEST_PHRASE = 6000, 400, 3
_CLEAR_LEAD = 1.5
_WORDS, _PHRASES_A_WORD = 200, 16
_LOWEST_RATE = 0.25


def find_reversals(
    texts: list[Words], first: Predict, second: Predict, is_multi: bool, chooser: random.Random
) -> dict[str, float]:
    """Return the words that reverse many phrases, each with the share that it reverses."""
    phrases, labels, leads = _clear_phrases(texts, first, second, is_multi, chooser)
    words = common_words(texts, _WORDS)
    if not phrases or not words:
        return {}
    chosen = chooser.choices(range(len(phrases)), k=len(words) * _PHRASES_A_WORD)
    probes = [[words[at // _PHRASES_A_WORD], *phrases[each]] for at, each in enumerate(chosen)]
    # A word that moves blend too has a meaning of its own, which blend knows.
    stays = _leads(first(probes), labels[chosen], is_multi) > leads[chosen] / 3
    turns = _leads(second(probes), labels[chosen], is_multi) < 0
    rates = (stays & turns).reshape(len(words), -1).mean(1).tolist()
    return {word: rate for word, rate in zip(words, rates, strict=True) if rate >= _LOWEST_RATE}


def _clear_phrases(
    texts: list[Words], first: Predict, second: Predict, is_multi: bool, chooser: random.Random
) -> tuple[list[Words], NDArray[np.intp], Floats]:
    """Return short phrases that both stages are sure of, with their labels and blend's leads."""
    spans = (
        span(chooser.choice(texts), _LONGEST_PHRASE, chooser) for _ in range(_CANDIDATE_PHRASES)
    )
    phrases = list(map(list, dict.fromkeys(map(tuple, spans))))
    logits = first(phrases)
    labels = logits.argmax(1)
    leads = _leads(logits, labels, is_multi)
    order, each_label = (-leads).argsort(), max(2, _CLEAR_PHRASES // logits.shape[1])
    best = np.concatenate([order[labels[order] == each][:each_label] for each in np.unique(labels)])
    agreed = _leads(second([phrases[at] for at in best]), labels[best], is_multi)
    kept = best[np.minimum(leads[best], agreed) > _CLEAR_LEAD]
    return [phrases[at] for at in kept], labels[kept], leads[kept]


def _leads(logits: Floats, labels: NDArray[np.intp], is_multi: bool) -> Floats:
    """Return how far each text is from losing its label. It is negative if the text has."""
    is_own = np.arange(logits.shape[1]) == labels[:, None]
    rivals = MULTI_LABEL_BOUNDARY if is_multi else np.where(is_own, -np.inf, logits).max(1)
    return np.asarray(logits[is_own] - rivals)
