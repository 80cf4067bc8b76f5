"""Figures as text for a terminal."""

from typing import TYPE_CHECKING

from fenlei.errors import quoted

if TYPE_CHECKING:
    from fenlei.evaluation.comparison import Comparison
    from fenlei.evaluation.metrics import Figures
    from fenlei.evaluation.thresholds import Cutoff

_NAMES = {"accuracy": "accuracy", "micro_f1": "micro-F1", "macro_f1": "macro-F1"}
_MOST_WORSE_LABELS = 10


def _shown(*labels: str) -> str:
    """A label must not be able to send the terminal commands."""
    return ", ".join(each if each.isprintable() else repr(each) for each in labels) or "(none)"


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def print_figures(figures: "Figures") -> None:
    print(figures.summary())
    print(figures.outlook())
    if figures.unanswered and not figures.is_multi:
        print(f"{figures.unanswered:,} rows got no label, and count as wrong")
    print(f"Scores are on average {figures.calibration_error:.1%} from the share that is right")
    print("\nmin_score  answered   right")
    for level in figures.by_min_score:
        print(f"{level.min_score:9.2f} {level.answered:9.1%} {_percent(level.right):>7}")
    print("\nprecision  recall      F1     rows  label")
    for label, each in figures.per_label.items():
        shares = f"{each.precision:9.1%} {each.recall:7.1%} {each.f1:7.1%}"
        print(f"{shares} {each.rows:8,}  {_shown(label)}")
    if figures.confused:
        print("\n     rows  most confused: label -> taken for")
    for pair in figures.confused:
        print(f"{pair.rows:9,}  {_shown(pair.label)} -> {_shown(pair.predicted)}")


def print_cutoffs(label: str, cutoffs: list["Cutoff"]) -> None:
    print(f"\nthreshold  precision  recall  rows given {_shown(label)}")
    for each in cutoffs:
        shares = f"{_percent(each.precision):>10} {_percent(each.recall):>7}"
        print(f"{each.threshold:9.3g} {shares} {each.flagged:11,}{'  (stored)' * each.is_stored}")


def print_comparison(comparison: "Comparison", rows: int) -> None:
    print(
        f"Compared on {rows:,} rows; left out {comparison.left_out:,} that a model was trained on"
    )
    print("\n             old     new  points  95% interval")
    for name in dict.fromkeys([*comparison.gated, "macro_f1"]):
        each = comparison.differences[name]
        change, low, high = (f"{100 * value:+.1f}" for value in (each.difference, *each.interval))
        print(f"{_NAMES[name]:8} {each.old:7.1%} {each.new:7.1%} {change:>7}  {low} to {high}")
    if comparison.worse_labels:
        print(f"\n  old F1  new F1    rows  labels that got worse: {len(comparison.worse_labels)}")
    for worse in comparison.worse_labels[:_MOST_WORSE_LABELS]:
        print(f"{worse.old_f1:8.1%} {worse.new_f1:7.1%} {worse.rows:7,}  {_shown(worse.label)}")
    for count, what, examples in (
        (comparison.broken, "right and are now wrong", comparison.broken_examples),
        (comparison.fixed, "wrong and are now right", comparison.fixed_examples),
    ):
        print(f"\n{count:,} rows were {what}")
        for row in examples:
            change = f"{_shown(*row.old)} -> {_shown(*row.new)}"
            print(f"  line {row.line}: {quoted(row.text, 80)}: {change}")
