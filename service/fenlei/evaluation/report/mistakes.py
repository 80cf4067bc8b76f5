"""Picks the mistakes that the report quotes, and shades their words."""

from collections.abc import Iterator
from dataclasses import dataclass

from fenlei.classifier import Classifier
from fenlei.evaluation.metrics import are_right, labels_of
from fenlei.results import Result, Token
from fenlei.tables.labelled import Labelled, LabelSet

_MAX_MISTAKES, _EXCERPT_CHARACTERS = 30, 500


@dataclass
class Mistake:
    line: int
    # Each word comes with its contribution, scaled to -1..1. The text between words has None.
    excerpt: list[tuple[str, float | None]]
    labels: LabelSet
    predicted: LabelSet
    score: float


def worst_mistakes(model: Classifier, rows: Labelled, results: list[Result]) -> list[Mistake]:
    """Wrong labels come before missing ones, and then the highest scores come first."""
    truth, predicted = rows.label_sets, list(map(labels_of, results))
    wrong = [at for at, right in enumerate(are_right(truth, predicted)) if not right]
    wrong.sort(key=lambda at: (results[at].label in (None, *truth[at]), -results[at].score))
    mistakes = []
    for at in wrong[:_MAX_MISTAKES]:
        wrong_label = next((label for label in predicted[at] if label not in truth[at]), None)
        (result,) = model.attention([rows.texts[at]], explain=wrong_label)
        excerpt = list(_excerpt(rows.texts[at], result.tokens))
        mistakes.append(Mistake(rows.lines[at], excerpt, truth[at], predicted[at], result.score))
    return mistakes


def _excerpt(text: str, tokens: list[Token]) -> Iterator[tuple[str, float | None]]:
    """Split the text at its words. A long text is cut to the part around its strongest word."""
    centre = max(tokens, key=lambda token: token.contribution).start if tokens else 0
    first = max(0, min(centre - _EXCERPT_CHARACTERS // 2, len(text) - _EXCERPT_CHARACTERS))
    position, last = first, first + _EXCERPT_CHARACTERS
    strongest = max((abs(token.contribution) for token in tokens), default=0) or 1
    yield "… " * (first > 0), None
    for token in tokens:
        if first <= token.start and token.end <= last:
            yield text[position : token.start], None
            yield token.text, token.contribution / strongest
            position = token.end
    yield text[position:last] + " …" * (last < len(text)), None
