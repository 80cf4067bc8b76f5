"""Holds out a dev split."""

import hashlib
from collections import Counter
from typing import NamedTuple

_DEV_SHARE = 0.1
# Fewer rows say too little to stop training by, and are better trained on.
FEWEST_DEV_ROWS = 30


class Example(NamedTuple):
    text: str
    words: list[str]
    label: str


def _falls_in_dev(example: Example) -> bool:
    # By the folded text alone: duplicates stay together, and a row keeps its side as a file grows.
    digest = hashlib.sha256("".join(example.words).encode()).digest()
    return int.from_bytes(digest[:4]) < _DEV_SHARE * 2**32


def hold_out(examples: list[Example]) -> tuple[list[Example], list[Example]]:
    """The training and dev rows. Every label keeps at least half of its rows for training."""
    in_dev = list(map(_falls_in_dev, examples))
    totals = Counter(example.label for example in examples)
    held = Counter(example.label for example, dev in zip(examples, in_dev, strict=True) if dev)
    needed = {"".join(each.words) for each in examples if 2 * held[each.label] > totals[each.label]}
    train, dev = [], []
    for example, falls_in_dev in zip(examples, in_dev, strict=True):
        if falls_in_dev and "".join(example.words) not in needed:
            dev.append(example)
        else:
            train.append(example)
    return (train, dev) if len(dev) >= FEWEST_DEV_ROWS else (examples, [])
