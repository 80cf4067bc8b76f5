"""The arithmetic of a cascade, for serving and training: its gate, and its combined logits."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import repeat

import numpy as np

from fenlei import results
from fenlei.inference.engine import Floats
from fenlei.results import Result, StageName

# With several labels a text, a margin is measured from a score of 0.3, a usual threshold.
MULTI_LABEL_BOUNDARY = math.log(0.3 / 0.7)
# One word that reverses half of all phrases takes all trust from a text of up to nine words.
_DISTRUST_SCALE = 6
_WITH_STAGE: dict[type, Callable[..., Result]] = {
    results.Result: results.CascadeResult,
    results.MultiResult: results.CascadeMultiResult,
    results.AttentionResult: results.CascadeAttentionResult,
    results.MultiAttentionResult: results.CascadeMultiAttentionResult,
}


def distrust(reversals: Mapping[int, float], ids: list[list[int]]) -> Floats:
    """Return, from 0 to 1, how much words such as "not" speak against blend's reading of a text."""
    rate_of = reversals.get
    sums = [sum(map(rate_of, own, repeat(0.0))) / math.sqrt(len(own)) for own in ids]
    return np.minimum(1, _DISTRUST_SCALE * np.array(sums, np.float32))


def margins(logits: Floats, distrusted: Floats, is_multi: bool) -> Floats:
    """Return how far each text's logits are from another answer, less the distrusted share."""
    if is_multi:
        return np.asarray(np.abs(logits - MULTI_LABEL_BOUNDARY).min(1) * (1 - distrusted))
    best = np.partition(logits, -2, axis=1)
    return np.asarray((best[:, -1] - best[:, -2]) * (1 - distrusted))


def combine(
    first: Floats,
    second: Floats,
    distrusted: Floats,
    weights: Sequence[float],
    bias: Sequence[float],
) -> tuple[Floats, Floats]:
    """Return the cascade's logits, and each stage's weight in them as [texts, 2].

    As distrust rises, they move from the weighted sum to the transformer's own logits.
    """
    trust = 1 - distrusted[:, None]
    shares = trust * np.array(weights, np.float32) + (1 - trust) * np.array([0, 1], np.float32)
    return shares[:, :1] * first + shares[:, 1:] * second + trust * np.array(
        bias, np.float32
    ), shares


def with_stage(result: Result, stage: StageName) -> Result:
    return _WITH_STAGE[type(result)](*vars(result).values(), stage)
