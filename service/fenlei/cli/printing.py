"""Prints figures and tables on the terminal."""

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from fenlei.errors import quoted

if TYPE_CHECKING:
    from fenlei.evaluation.comparison import Comparison
    from fenlei.evaluation.metrics import Figures
    from fenlei.evaluation.thresholds import Cutoff

_NAMES = {"accuracy": "accuracy", "micro_f1": "micro-F1", "macro_f1": "macro-F1"}
_MOST_WORSE_LABELS = 10
_UNLIMITED_WIDTH = 10**9


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: Collection[str] = ()
) -> None:
    """Print each row on one line, however narrow the terminal, so that nothing is cut off.

    Columns are aligned right, except for `text_columns`. Cells are never read as rich's markup.
    """
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for name in header:
        table.add_column(name, justify="left" if name in text_columns else "right")
    for row in rows:
        table.add_row(*row)
    console = Console(width=_UNLIMITED_WIDTH, height=1, markup=False, emoji=False, highlight=False)
    for line in console.render_lines(table, pad=False):
        # Without this, one long label would pad every line until it wraps.
        print("".join(segment.text for segment in line).rstrip())


def _shown(*labels: str) -> str:
    """Join labels, escaping control characters so that they cannot command the terminal."""
    return ", ".join(each if each.isprintable() else repr(each) for each in labels) or "(none)"


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def print_figures(figures: Figures) -> None:
    print(figures.summary())
    print(figures.outlook())
    if figures.unanswered and not figures.is_multi:
        print(f"{figures.unanswered:,} rows got no label, and count as wrong.")
    print(figures.calibration_summary())
    right = "best label right" if figures.is_multi else "right"
    levels = (
        (f"{each.min_score:.2f}", _percent(each.answered), _percent(each.right))
        for each in figures.by_min_score
    )
    print()
    print_table(("min_score", "answered", right), levels)
    labels = (
        (*map(_percent, (each.precision, each.recall, each.f1)), f"{each.rows:,}", _shown(label))
        for label, each in figures.per_label.items()
    )
    print()
    print_table(("precision", "recall", "F1", "rows", "label"), labels, ["label"])
    if figures.confused:
        title = "most confused: label -> predicted"
        pairs = (
            (f"{each.rows:,}", f"{_shown(each.label)} -> {_shown(each.predicted)}")
            for each in figures.confused
        )
        print()
        print_table(("rows", title), pairs, [title])


def print_cutoffs(label: str, cutoffs: list[Cutoff]) -> None:
    rows = (
        (
            f"{each.threshold:.3g}",
            _percent(each.precision),
            _percent(each.recall),
            f"{each.flagged:,}",
            "(stored)" if each.is_stored else "",
        )
        for each in cutoffs
    )
    print()
    print_table(("threshold", "precision", "recall", f"rows given {_shown(label)}", ""), rows)


def print_comparison(comparison: Comparison, rows: int) -> None:
    print(
        f"Compared on {rows:,} rows; left out {comparison.left_out:,} that a model was trained on"
    )
    measures = []
    for name in dict.fromkeys([*comparison.gated, "macro_f1"]):
        each = comparison.differences[name]
        change, low, high = (f"{100 * value:+.1f}" for value in (each.difference, *each.interval))
        old, new = _percent(each.old), _percent(each.new)
        measures.append((_NAMES[name], old, new, change, f"{low} to {high}"))
    print()
    print_table(("", "old", "new", "points", "95% interval"), measures, [""])
    if comparison.recalls:
        title = "label with a recall target"
        recalls = (
            (
                *(_percent(share if each.rows else None) for share in (each.old, each.new)),
                *(f"{count:,}" for count in (each.rows, each.lost, each.gained)),
                _shown(each.label),
            )
            for each in comparison.recalls
        )
        print()
        print_table(("old recall", "new recall", "rows", "lost", "gained", title), recalls, [title])
    if comparison.worse_labels:
        title = f"labels that got worse: {len(comparison.worse_labels)}"
        labels = (
            (_percent(each.old_f1), _percent(each.new_f1), f"{each.rows:,}", _shown(each.label))
            for each in comparison.worse_labels[:_MOST_WORSE_LABELS]
        )
        print()
        print_table(("old F1", "new F1", "rows", title), labels, [title])
    for count, what, examples in (
        (comparison.broken, "right and are now wrong", comparison.broken_examples),
        (comparison.fixed, "wrong and are now right", comparison.fixed_examples),
    ):
        print(f"\n{count:,} rows were {what}")
        for row in examples:
            change = f"{_shown(*row.old)} -> {_shown(*row.new)}"
            truth = f"true: {_shown(*row.labels)}"
            print(f"  line {row.line}: {quoted(row.text, 80)}: {change} ({truth})")
