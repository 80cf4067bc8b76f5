"""The confusion matrix."""

from collections import Counter
from collections.abc import Sequence

from fenlei.evaluation.metrics import count_confusions
from fenlei.evaluation.report.markup import Markup, tag
from fenlei.tables.labelled import LabelSet

_MOST_LABELS = 200


def confusion_matrix(truth: Sequence[LabelSet], predicted: Sequence[LabelSet]) -> list[Markup]:
    confusions = count_confusions(truth, predicted)
    totals = Counter(label for own in truth for label in own)
    pairs = zip(truth, predicted, strict=True)
    counts = confusions + Counter(
        (label, label) for own, given in pairs for label in own if label in given
    )
    # The most confused pairs come first and stand together, so that a large matrix opens on them.
    ranked = [label for pair, _ in confusions.most_common() for label in pair]
    labels = list(dict.fromkeys([*ranked, *sorted(totals)]))[:_MOST_LABELS]

    def cell(label: str, given: str) -> Markup:
        if not (count := counts[label, given]):
            return tag("td")
        colour = "30 132 73" if label == given else "203 67 53"
        shade = 0.15 + 0.6 * (count / totals[label]) ** 0.5
        style = f"background:rgb({colour}/{shade:.2f})"
        return tag("td", str(count), style=style, title=f"{label} → {given}: {count}")

    head = tag("tr", tag("th"), *(tag("th", tag("span", label), title=label) for label in labels))
    rows = (tag("tr", tag("th", a, title=a), *(cell(a, b) for b in labels)) for a in labels)
    note = "Each row is a true label, and each column a label that was given."
    if len(totals) > _MOST_LABELS:
        note += f" These are the {_MOST_LABELS} most confused."
    matrix = tag("table", tag("thead", head), tag("tbody", *rows), class_="matrix")
    return [tag("p", note), tag("div", matrix, class_="scroll", tabindex=0)]
