"""Finds the words behind each label."""

from collections import Counter, defaultdict

from fenlei.classifier import Classifier
from fenlei.prediction.files import is_word
from fenlei.tables.labelled import Labelled

_WORDS_PER_LABEL, _TEXTS_PER_LABEL, _CHARACTERS_PER_TEXT = 8, 200, 2000
# This is added to each word's count, so that one strong use does not outrank many weaker ones.
_SMOOTHING = 5


def strongest_words(model: Classifier, rows: Labelled) -> dict[str, list[str]]:
    """Rank each label's words by their mean contribution in the texts that have the label."""
    texts = defaultdict(list)
    for text, labels in zip(rows.texts, rows.label_sets, strict=True):
        for label in labels:
            texts[label].append(text)
    strongest = {}
    for label in model.labels:
        own = [text[:_CHARACTERS_PER_TEXT] for text in texts[label][:_TEXTS_PER_LABEL]]
        sums: dict[str, float] = defaultdict(float)
        uses: Counter[str] = Counter()
        for result in model.attention(own, explain=label):
            for token in result.tokens:
                sums[token.text.lower()] += token.contribution
                uses[token.text.lower()] += 1
        words = (word for word in sums if sums[word] > 0 and is_word(word))
        means = {word: sums[word] / (uses[word] + _SMOOTHING) for word in words}
        strongest[label] = sorted(means, key=means.__getitem__, reverse=True)[:_WORDS_PER_LABEL]
    return strongest
