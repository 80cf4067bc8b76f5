"""Puts a model's weights, which belong to ids, back on the caller's own tokens."""

import re
from collections.abc import Iterator
from itertools import accumulate, islice

import numpy as np
from numpy.typing import NDArray

from fenlei.engine import Floats
from fenlei.results import Offsets, Token
from fenlei.tokenizer import Tokenizer, cut_pieces
from fenlei.tokenizer.vocabulary import Vocabulary

_replace_surrogates = re.compile("[\ud800-\udfff]").sub


def weigh_tokens(
    text: str, parts: list[Floats], offsets: Offsets, tokenizer: Tokenizer, vocabulary: Vocabulary
) -> Iterator[list[Token]]:
    """The text's tokens, a piece at a time, from each window's weights and contributions [2, ids].

    The windows' logits are averaged, so each has an equal share of both.
    """
    if not parts:
        return
    joined = parts[0] if len(parts) == 1 else np.hstack(parts) / len(parts)
    weights, contributions = map(iter, joined.tolist())
    offset = 0
    for piece in cut_pieces(text):
        piece = _replace_surrogates("\ufffd", piece)
        positions = _positions(piece, offset, offsets)
        offset = positions[-1]
        tokens = []
        for word, (start, end) in zip(*tokenizer.locate(piece), strict=True):
            count = vocabulary.count_ids(word)
            if count == 1:
                shares = next(weights), next(contributions)
            else:
                shares = sum(islice(weights, count), 0.0), sum(islice(contributions, count), 0.0)
            tokens.append(Token(piece[start:end], positions[start], positions[end], *shares))
        yield tokens


def join_matrices(matrices: list[Floats], id_counts: NDArray[np.int64]) -> list[list[float]]:
    """Attention from token to token. There is none between windows, or to or from a stop word."""
    owners = np.repeat(np.arange(len(id_counts)), id_counts)
    joined = np.zeros((len(id_counts), len(id_counts)))
    start = 0
    for matrix in matrices:
        own = owners[start : start + len(matrix)]
        np.add.at(joined, np.ix_(own, own), matrix)
        start += len(matrix)
    rows: list[list[float]] = (joined / np.maximum(id_counts, 1)[:, None]).tolist()
    return rows


def _positions(piece: str, offset: int, offsets: Offsets) -> range | list[int]:
    """The caller's offset for each position in the piece, its end included."""
    if offsets == "utf16" and max(piece, default="") > "\uffff":
        return list(accumulate((1 + (each > "\uffff") for each in piece), initial=offset))
    return range(offset, offset + len(piece) + 1)
