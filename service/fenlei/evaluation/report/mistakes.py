"""Counts each label's mistakes, picks those that the report quotes, and shades their words."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from fenlei.classifier import Classifier
from fenlei.evaluation.metrics import are_right, labels_of
from fenlei.evaluation.report.matrix import count_mistakes
from fenlei.results import Result, Token
from fenlei.tables.labelled import Labelled, LabelSet

_WORST, _MISSED_PER_LABEL, _ADDED_PER_LABEL = 30, 3, 2
_EXCERPT_CHARACTERS = 500


@dataclass
class Mistake:
    line: int
    # Each word comes with its contribution, scaled to -1..1. The text between words has None.
    excerpt: list[tuple[str, float | None]]
    labels: LabelSet
    predicted: LabelSet
    # The label that the shading and the score are for. None if the model cannot score it.
    explains: str | None
    score: float | None


@dataclass
class LabelMistakes:
    """The rows in which one label was missed, and those to which it was added wrongly."""

    missed: list[int] = field(default_factory=list)
    added: list[int] = field(default_factory=list)
    # The other label of each confusion with its count, most frequent first. None is no label.
    given_instead: list[tuple[str | None, int]] = field(default_factory=list)
    given_instead_of: list[tuple[str | None, int]] = field(default_factory=list)


class Mistakes:
    """The wrong rows. Wrong labels come before missing ones, and then the highest scores."""

    def __init__(self, model: Classifier, rows: Labelled, results: list[Result]) -> None:
        self._model, self._rows, self._predicted = model, rows, list(map(labels_of, results))
        truth, predicted = rows.label_sets, self._predicted
        self.wrong = [at for at, right in enumerate(are_right(truth, predicted)) if not right]
        self.wrong.sort(
            key=lambda at: (results[at].label in (None, *truth[at]), -results[at].score)
        )
        self.by_label: dict[str, LabelMistakes] = defaultdict(LabelMistakes)
        for at in self.wrong:
            for label in {*truth[at]} - {*predicted[at]}:
                self.by_label[label].missed.append(at)
            for label in {*predicted[at]} - {*truth[at]}:
                self.by_label[label].added.append(at)
        for (actual, given), count in count_mistakes(truth, predicted).most_common():
            if actual is not None:
                self.by_label[actual].given_instead.append((given, count))
            if given is not None:
                self.by_label[given].given_instead_of.append((actual, count))

    def worst(self) -> list[Mistake]:
        return [self._explain(at) for at in self.wrong[:_WORST]]

    def examples(self, label: str) -> list[Mistake]:
        own = self.by_label[label]
        rows = [*own.missed[:_MISSED_PER_LABEL], *own.added[:_ADDED_PER_LABEL]]
        return [self._explain(at, label) for at in rows]

    def _explain(self, at: int, preferred: str | None = None) -> Mistake:
        """Explain a label that was given wrongly or, if there is none, one that was missed."""
        model, text = self._model, self._rows.texts[at]
        truth, predicted = self._rows.label_sets[at], self._predicted[at]
        added = [label for label in predicted if label not in truth]
        wrong = added or [each for each in truth if each not in predicted and each in model.labels]
        label = preferred if preferred in wrong else next(iter(wrong), None)
        (result,) = model.attention([text], len(model.labels), explain=label)
        score = next((each.score for each in result.top if each.label == label), None)
        excerpt = list(_excerpt(text, [] if score is None else result.tokens))
        explains = None if score is None else label
        return Mistake(self._rows.lines[at], excerpt, truth, predicted, explains, score)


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
