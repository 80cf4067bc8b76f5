"""Puts a model's weights, which belong to ids, back on the caller's own tokens."""

from collections.abc import Iterator
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np

from fenlei import results
from fenlei.bundle import Method
from fenlei.inference.engine import Details
from fenlei.results import AttentionResult, Result, Token
from fenlei.tokenizer.encoding import Located


def weigh_tokens(
    pieces: list[Located], details: list[Details], is_multi: bool
) -> Iterator[list[Token]]:
    """A text's tokens, a piece at a time.

    Its windows have equal shares of the weight, and of the contribution if they are averaged.
    """
    weights, pushes, _ = details[0]
    if (count := len(details)) > 1:
        weights = list(chain.from_iterable(each.weights for each in details))
        pushes = list(chain.from_iterable(each.contributions for each in details))
    end = 0
    for texts, starts, ends, ids, bounds in pieces:
        own, end = slice(end, end + len(ids)), end + len(ids)
        own_weights = _of_tokens(weights[own], bounds, count)
        own_pushes = _of_tokens(pushes[own], bounds, 1 if is_multi else count)
        yield list(map(Token, texts, starts, ends, own_weights, own_pushes))


def _of_tokens(of_ids: list[float], bounds: list[int] | None, divisor: int) -> list[float]:
    if bounds is None:
        return of_ids if divisor == 1 else [each / divisor for each in of_ids]
    sums = [0.0, *accumulate(of_ids)]
    return [(sums[end] - sums[start]) / divisor for start, end in pairwise(bounds)]


def join_matrices(pieces: list[Located], details: list[Details]) -> list[list[float]]:
    """Attention from token to token. There is none between windows, or to or from a stop word."""
    if not details:
        return []
    id_counts = np.concatenate(
        [np.diff(each.bounds or range(len(each.ids) + 1)) for each in pieces]
    )
    owners = np.repeat(np.arange(len(id_counts)), id_counts.astype(np.int64))
    joined = np.zeros((len(id_counts), len(id_counts)))
    start = 0
    for weights, _, matrix in details:
        assert matrix is not None
        own = owners[start : start + len(weights)]
        np.add.at(joined, np.ix_(own, own), matrix[: len(own), : len(own)])
        start += len(own)
    rows: list[list[float]] = (joined / np.maximum(id_counts, 1)[:, None]).tolist()
    return rows


def explained(
    result: Result,
    method: Method,
    explains: str | None,
    tokens: list[Token],
    matrix: list[list[float]] | None,
) -> AttentionResult:
    fields: list[Any] = [*vars(result).values(), method, explains, tokens]
    is_multi = isinstance(result, results.MultiResult)
    if matrix is None:
        return (results.MultiAttentionResult if is_multi else AttentionResult)(*fields)
    fields.append(matrix)
    return (results.MultiMatrixResult if is_multi else results.MatrixResult)(*fields)
