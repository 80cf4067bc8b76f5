"""Decides from a comparison whether a new model may replace an old one."""

import logging
from collections.abc import Collection

from fenlei.errors import quoted
from fenlei.evaluation.comparison import Comparison

logger = logging.getLogger(__name__)

_SIGNIFICANCE = 0.05
# With fewer rows of a label, even the loss of all of them could be chance.
_FEWEST_ROWS_TO_CHECK = 5
# With fewer rows, one row is worth more than a percentage point.
_FEWEST_ROWS_TO_TRUST = 100


def find_failures(
    comparison: Comparison, rows: int, max_drop: float, ignored_recalls: Collection[str] = ()
) -> list[str]:
    """Return a sentence for each reason to keep the old model. Warn of what the rows leave open."""
    failures = []
    if rows < _FEWEST_ROWS_TO_TRUST:
        logger.warning("The gate has only %d rows, so it can miss a worse model. Add rows", rows)
    if not any(each.old or each.new for each in comparison.differences.values()):
        failures.append("Neither model gets any row right. Check the file's texts and labels.")
    if not comparison.drop <= max_drop + 1e-9:
        failures.append(
            f"The drop of {comparison.drop:.2f} points exceeds --max-drop {max_drop:g}."
        )
    for each in comparison.recalls:
        if each.label in ignored_recalls:
            continue
        if each.rows < _FEWEST_ROWS_TO_CHECK:
            logger.warning(
                f"The recall of {quoted(each.label)} cannot be checked: that takes "
                f"{_FEWEST_ROWS_TO_CHECK} rows of it, and there are {each.rows}"
            )
        elif each.p_value < _SIGNIFICANCE:
            failures.append(
                f"The recall of {quoted(each.label)} fell from {each.old:.1%} to {each.new:.1%}, "
                "which is beyond chance."
            )
    return failures
