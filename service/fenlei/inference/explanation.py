"""Puts a model's weights, which belong to ids, back on the caller's own tokens."""

from collections.abc import Iterator
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np

from fenlei import results
from fenlei.bundle import Method
from fenlei.inference.decisions import Decider
from fenlei.inference.engine import Details, Floats, Run
from fenlei.inference.options import Options
from fenlei.inference.stages import Pass, Steps
from fenlei.results import AttentionResult, Result, Token
from fenlei.tokenizer.encoding import Located


def explain(
    decided: list[Result],
    passes: list[Pass],
    shares: Floats | None,
    options: Options,
    method: Method,
    decider: Decider,
) -> Steps[list[Result]]:
    """Add tokens to each result. With two passes, `shares` gives their weights for each text."""
    labels = [
        options.explain or each.label or (each.top[0].label if each.top else None)
        for each in decided
    ]
    if not options.explain:
        for each in passes:
            yield from _rerun_for_labels(each, labels, decider.positions)
    starts = [[0, *accumulate(each.counts)] for each in passes]
    answers: list[Result] = []
    for row, (result, label) in enumerate(zip(decided, labels, strict=True)):
        details = [
            each.outputs.details[at[row] : at[row + 1]]
            for each, at in zip(passes, starts, strict=True)
        ]
        weighed = (
            _weigh_tokens(each.located[row], own, decider.is_multi)
            for each, own in zip(passes, details, strict=True)
        )
        tokens: list[Token] = []
        for first, *others in zip(*weighed, strict=True) if details[0] else ():
            tokens += first if shares is None else _combine(first, others[0], *shares[row].tolist())
            yield None
        matrix = _join_matrices(passes[0].located[row], details[0]) if options.matrix else None
        answers.append(_with_tokens(result, method, label, tokens, matrix))
    return answers


def _rerun_for_labels(
    read: Pass, labels: list[str | None], positions: dict[str, int]
) -> Steps[None]:
    """A window explains its own best label. Run again those whose text got another."""
    best = read.outputs.logits.argmax(1).tolist()
    targets = [
        positions[label]
        for label, count in zip(labels, read.counts, strict=True)
        if label is not None
        for _ in range(count)
    ]
    if targets != best:
        missed = [at for at, target in enumerate(targets) if target != best[at]]
        windows, wanted = [read.windows[at] for at in missed], [targets[at] for at in missed]
        again = yield Run("attention", windows, wanted, read.engine)
        for at, details in zip(missed, again.details, strict=True):
            read.outputs.details[at] = details


def _combine(
    first: list[Token], second: list[Token], of_first: float, of_second: float
) -> list[Token]:
    """Both stages split a text into the same words."""
    for token, other in zip(first, second, strict=True):
        token.weight = (token.weight + other.weight) / 2
        token.contribution = of_first * token.contribution + of_second * other.contribution
    return first


def _weigh_tokens(
    pieces: list[Located], details: list[Details], is_multi: bool
) -> Iterator[list[Token]]:
    """Yield a text's tokens, a piece at a time.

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
        yield list(map(Token, texts, starts, ends, own_weights, own_pushes, strict=False))


def _of_tokens(of_ids: list[float], bounds: list[int] | None, divisor: int) -> list[float]:
    if bounds is None:
        return of_ids if divisor == 1 else [each / divisor for each in of_ids]
    sums = [0.0, *accumulate(of_ids)]
    return [(sums[end] - sums[start]) / divisor for start, end in pairwise(bounds)]


def _join_matrices(pieces: list[Located], details: list[Details]) -> list[list[float]]:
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


def _with_tokens(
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
