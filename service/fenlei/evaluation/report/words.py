"""The words behind each label, and behind the worst mistakes."""

from collections import Counter, defaultdict

from fenlei.classifier import Classifier
from fenlei.evaluation.metrics import are_right, labels_of
from fenlei.evaluation.report.markup import Markup, table, tag
from fenlei.results import Result, Token
from fenlei.tables.labelled import Labelled

_WORDS_A_LABEL = 8
_TEXTS_A_LABEL, _CHARACTERS_A_TEXT = 200, 2000
# Added to a word's uses, so that one strong use does not outrank many.
_DOUBT = 5
_MISTAKES = 30
_SHOWN_CHARACTERS = 500


def strongest_words(model: Classifier, rows: Labelled) -> dict[str, list[str]]:
    """By their mean contribution to the label, in the texts that have it."""
    texts = defaultdict(list)
    for text, labels in zip(rows.texts, rows.label_sets, strict=True):
        for label in labels:
            texts[label].append(text)
    strongest = {}
    for label in model.labels:
        own = [text[:_CHARACTERS_A_TEXT] for text in texts[label][:_TEXTS_A_LABEL]]
        pushes: dict[str, float] = defaultdict(float)
        uses: Counter[str] = Counter()
        for result in model.attention(own, explain=label):
            for token in result.tokens:
                pushes[token.text.lower()] += token.contribution
                uses[token.text.lower()] += 1
        means = {word: push / (uses[word] + _DOUBT) for word, push in pushes.items() if push > 0}
        strongest[label] = sorted(means, key=means.__getitem__, reverse=True)[:_WORDS_A_LABEL]
    return strongest


def worst_mistakes(model: Classifier, rows: Labelled, results: list[Result]) -> list[Markup]:
    predicted = list(map(labels_of, results))
    wrong = [at for at, right in enumerate(are_right(rows.label_sets, predicted)) if not right]
    if not wrong:
        return [tag("p", "There are none.")]
    # A wrong label is worse than a missing one.
    wrong.sort(
        key=lambda at: (results[at].label in (None, *rows.label_sets[at]), -results[at].score)
    )
    lines = []
    for at in wrong[:_MISTAKES]:
        truth, given = rows.label_sets[at], predicted[at]
        blamed = next((label for label in given if label not in truth), None)
        (result,) = model.attention([rows.texts[at]], explain=blamed)
        text = _highlighted(rows.texts[at], result.tokens)
        lines.append(
            (str(rows.lines[at]), text, ", ".join(truth), ", ".join(given), f"{result.score:.2f}")
        )
    note = (
        "The surest first, which are often wrong labels. "
        "Red words pushed toward the label given; blue ones against it."
    )
    return [tag("p", note), table(("line", "text", "label", "given", "score"), lines)]


def _highlighted(text: str, tokens: list[Token]) -> Markup:
    """Of a long text, the part around its strongest word."""
    centre = max(tokens, key=lambda token: token.contribution).start if tokens else 0
    first = position = max(0, min(centre - _SHOWN_CHARACTERS // 2, len(text) - _SHOWN_CHARACTERS))
    last = first + _SHOWN_CHARACTERS
    strongest = max((abs(token.contribution) for token in tokens), default=0) or 1
    parts = ["… " * (first > 0)]
    for token in tokens:
        if first <= token.start and token.end <= last:
            colour = "231 76 60" if token.contribution > 0 else "52 152 219"
            style = f"background:rgb({colour}/{0.6 * abs(token.contribution) / strongest:.2f})"
            parts += [text[position : token.start], tag("mark", token.text, style=style)]
            position = token.end
    return tag("span", *parts, text[position:last], " …" * (last < len(text)))
