"""Decides whether a cascade's transformer is worth keeping."""

import math

_SMALLEST_BRIER_GAIN = 0.002
_STANDARD_ERRORS = 2


def is_worth_keeping(
    brier_gain: float, fixed: int, broken: int, *, has_few_rows: bool, has_reversals: bool
) -> bool:
    """`fixed` and `broken` count the validation rows that the transformer turns right and wrong."""
    if brier_gain >= _SMALLEST_BRIER_GAIN or fixed > broken:
        return True
    if has_reversals:
        # Negation is too rare in validation rows to show, so only clear harm counts (a sign test).
        return broken - fixed <= _STANDARD_ERRORS * math.sqrt(broken + fixed)
    # On few rows a tie is common, and says little.
    return has_few_rows and fixed == broken
