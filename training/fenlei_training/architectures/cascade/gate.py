"""Chooses the margin under which a cascade sends a text on to its transformer."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from fenlei.inference.cascade import MULTI_LABEL_BOUNDARY
from fenlei.inference.engine import Floats


def lowest_margin(
    margins: Floats, first: Floats, both: Floats, is_multi: bool, allowed_loss: float
) -> float:
    """Return the lowest margin from which the first stage may answer alone.

    `allowed_loss` is the accuracy that may be given up against running both stages on every text.
    """
    order = (-margins).argsort()
    losses = _losses(first, both, is_multi)[order].cumsum()
    alone = int((losses <= allowed_loss * len(margins)).sum())
    return float(np.nextafter(margins[order[alone]], np.inf)) if alone < len(margins) else 0.0


def _losses(first: Floats, both: Floats, is_multi: bool) -> NDArray[np.float64]:
    """Return the accuracy that each text is expected to lose if the first stage answers it.

    The calibrated scores of both stages stand in for the true labels, which are far noisier.
    """
    if is_multi:
        differs = (first > MULTI_LABEL_BOUNDARY) != (both > MULTI_LABEL_BOUNDARY)
        return np.asarray((differs * np.abs(expit(both) - expit(MULTI_LABEL_BOUNDARY))).sum(1))
    scores = softmax(both.astype(np.float64), 1)
    return np.asarray(scores.max(1) - scores[np.arange(len(scores)), first.argmax(1)])
