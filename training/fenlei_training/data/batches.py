"""Turns encoded texts into padded batches of windows."""

import random
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from fenlei.inference.engine import pad_windows
from fenlei.tokenizer.vocabulary import UNKNOWN_ID
from fenlei.tokenizer.windows import split_windows
from fenlei_training.data.tasks import Positions
from fenlei_training.settings import Settings

# A step sees at most this much of one text, another part each epoch, which bounds its memory.
_MOST_TOKENS_A_TEXT = 8192


class Encoded(NamedTuple):
    texts: list[list[int]]
    labels: list[Positions]

    def joined(self, other: Encoded) -> Encoded:
        return Encoded(self.texts + other.texts, self.labels + other.labels)

    def take(self, rows: list[int]) -> Encoded:
        return Encoded([self.texts[row] for row in rows], [self.labels[row] for row in rows])


def split_all(texts: list[list[int]], window: int) -> tuple[list[list[int]], Tensor]:
    """The texts' windows, and the text that owns each."""
    split = [split_windows(ids, window) for ids in texts]
    owners = torch.tensor([at for at, windows in enumerate(split) for _ in windows])
    return [each for windows in split for each in windows], owners


def as_inputs(windows: list[list[int]], device: torch.device) -> tuple[Tensor, Tensor]:
    """Ids [windows, longest] and lengths."""
    ids, lengths = pad_windows(windows)
    return torch.from_numpy(ids).to(device), torch.from_numpy(lengths).to(device)


def plan_batches(
    texts: list[list[int]],
    most_rows: int,
    most_tokens: int,
    shuffler: random.Random,
    mixing: float = 0.4,
) -> list[list[int]]:
    """Row numbers in shuffled batches of similar lengths, so that little is padding."""
    # The noise mixes lengths enough that a batch does not give its labels away.
    order = sorted(
        range(len(texts)), key=lambda row: len(texts[row]) * shuffler.uniform(1, 1 + mixing)
    )
    batches = list(_fill(order, texts, most_rows, most_tokens))
    shuffler.shuffle(batches)
    return batches


def _fill(
    order: list[int], texts: list[list[int]], most_rows: int, most_tokens: int
) -> Iterator[list[int]]:
    batch: list[int] = []
    tokens = 0
    for row in order:
        if batch and (len(batch) == most_rows or tokens + len(texts[row]) > most_tokens):
            yield batch
            batch, tokens = [], 0
        batch.append(row)
        tokens += len(texts[row])
    yield batch


def add_noise(
    ids: list[int], spellings: dict[int, list[int]], settings: Settings, shuffler: random.Random
) -> list[int]:
    """Make some words look as words that the model never saw will: spelled out, or unknown."""
    if len(ids) > _MOST_TOKENS_A_TEXT:
        start = shuffler.randrange(len(ids) - _MOST_TOKENS_A_TEXT + 1)
        ids = ids[start : start + _MOST_TOKENS_A_TEXT]
    draw, spelling_rate, dropout = shuffler.random, settings.spelling_rate, settings.word_dropout
    return [
        UNKNOWN_ID if draw() < dropout else each
        for word in ids
        for each in (spellings[word] if word in spellings and draw() < spelling_rate else (word,))
    ]
