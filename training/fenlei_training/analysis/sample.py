"""Chooses the rows that are most worth labelling: typical and varied ones, and later doubtful ones.

Each chosen row is the one that does most to bring other rows near a labelled one (greedy facility
location). Rows are near if they share words, and if the model scores them alike.
"""

import random
from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from fenlei.classifier import Classifier
from fenlei.inference.engine import Floats
from fenlei.progress import track
from fenlei.tokenizer.fingerprints import fingerprint, unpack_fingerprints
from fenlei.tokenizer.vocabulary import is_chinese

# Every pair of rows is compared, so of a larger file this many are taken at random.
_USUAL_CANDIDATES, _MOST_LABELLED = 6000, 3000
_MOST_CHARACTERS = 2000
_TEXTS_A_STEP = 512
_SHARE_OF_WORDS = 0.7
# A row stands for rows that get another label only this well, so that every label is reached.
_ACROSS_LABELS = 0.7
# An outlier must not be chosen for its own sake.
_OF_ITSELF = 0.5
# A row's weight is its doubt to this power, or half the power at this many labelled rows a label.
_DOUBT_POWER, _ROWS_A_LABEL_FOR_HALF = 2, 0.5


def choose_rows(
    model: Classifier, texts: Sequence[str], has_label: Sequence[bool], count: int, seed: int = 0
) -> list[int]:
    """Return the positions of up to `count` texts, the most valuable first.

    None has a label, was trained on or repeats another.
    """
    words = [model.tokenizer.words(text) for text in texts]
    keys = list(map(fingerprint, words))
    done = unpack_fingerprints(model.files[model.manifest.fingerprints])
    done |= {key for key, is_done in zip(keys, has_label, strict=True) if is_done}
    distinct = {key: at for at, key in reversed(list(enumerate(keys))) if _has_word(words[at])}
    order = [distinct[key] for key in sorted(distinct)]
    random.Random(seed).shuffle(order)
    candidates = [at for at in order if keys[at] not in done][: max(_USUAL_CANDIDATES, 2 * count)]
    labelled = [at for at in order if keys[at] in done][:_MOST_LABELLED]
    if len(candidates) <= count:
        return sorted(candidates)

    rows, size = candidates + labelled, len(candidates)
    scores = _scores(model, [texts[at][:_MOST_CHARACTERS] for at in rows])
    known = max(len(labelled), model.manifest.training.get("rows", 0))
    is_multi = model.manifest.task == "multi-label"
    ranked = rank_rows([words[at] for at in rows], scores, size, known, count, is_multi)
    return [candidates[at] for at in ranked]


def rank_rows(
    words: list[list[str]], scores: Floats, size: int, known: int, count: int, is_multi: bool
) -> list[int]:
    """Choose among the first `size` rows. The others are some of the `known` labelled rows."""
    similar, midway = _similarities(words, scores, size), known + count / 2
    lateness = midway / (midway + _ROWS_A_LABEL_FOR_HALF * scores.shape[1])
    weights = (_doubts(scores[:size], is_multi) + 0.02) ** (_DOUBT_POWER * lateness)
    return _cover(similar[:size], similar[size:].max(0, initial=0), weights, count)


def _has_word(words: list[str]) -> bool:
    return any(each.isalnum() for word in words for each in word)


def _scores(model: Classifier, texts: list[str]) -> Floats:
    """Return [texts, labels]. A text that the model cannot read has equal scores."""
    position = {label: at for at, label in enumerate(model.labels)}
    scores = np.full((len(texts), len(position)), 1 / len(position), np.float32)
    for start in track(range(0, len(texts), _TEXTS_A_STEP), "Classifying"):
        results = model.classify(texts[start : start + _TEXTS_A_STEP], len(position))
        for row, result in enumerate(results, start):
            scores[row, [position[each.label] for each in result.top]] = [
                each.score for each in result.top
            ]
    return scores


def _doubts(scores: Floats, is_multi: bool) -> Floats:
    if is_multi:
        return np.asarray(1 - 2 * np.abs(scores - 0.5).min(1))
    second, best = np.sort(scores, 1)[:, -2:].T
    return np.asarray(1 - best + second)


def _with_characters(words: list[str]) -> list[str]:
    return words + [each for word in words if is_chinese(word[0]) for each in word]


def _similarities(words: list[list[str]], scores: Floats, size: int) -> Floats:
    """Return how well each row stands for each of the first `size` rows."""
    counts = TfidfVectorizer(analyzer=_with_characters, sublinear_tf=True, dtype=np.float32)
    bags = counts.fit_transform(words)
    # Words that only one row has would make it seem far from all others.
    bags = normalize(bags.multiply((bags > 0).sum(0) > 1).tocsr())
    logits = np.log(scores + 1e-30)
    logits -= logits.mean(0)
    directions, labels = normalize(logits - logits.mean(1, keepdims=True)), scores.argmax(1)
    similar: Floats = (1 - _SHARE_OF_WORDS) * directions @ directions[:size].T
    for start in range(0, len(words), _TEXTS_A_STEP):  # In parts, to keep the memory low.
        part = slice(start, start + _TEXTS_A_STEP)
        similar[part] += _SHARE_OF_WORDS * (bags[part] @ bags[:size].T).toarray()
        similar[part] *= np.where(labels[part, None] == labels[:size], 1, _ACROSS_LABELS)
    np.fill_diagonal(similar, _OF_ITSELF)
    return similar


def _cover(similar: Floats, covered: Floats, weights: Floats, count: int) -> list[int]:
    """`covered` is how near each row is to a labelled one, and `weights` how much that matters."""
    gains = np.array([(row - covered).clip(0) @ weights for row in similar])
    chosen: list[int] = []
    for _ in range(count):
        chosen.append(best := int(gains.argmax()))
        nearer = np.flatnonzero(similar[best] > covered)
        old, new = covered[nearer], similar[best, nearer]
        gains -= weights[nearer] @ (similar[nearer].clip(old[:, None], new[:, None]) - old[:, None])
        covered[nearer], gains[best] = new, -np.inf
    return chosen
