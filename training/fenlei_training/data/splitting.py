"""Splits a validation set off the training rows."""

from collections import Counter
from collections.abc import Iterable
from itertools import compress
from typing import NamedTuple

from fenlei.tables.labelled import LabelSet
from fenlei.tokenizer.fingerprints import fingerprint

_DEV_SHARE = 0.1
# A smaller validation set is too noisy for early stopping, so its rows are trained on instead.
FEWEST_DEV_ROWS = 30


class Example(NamedTuple):
    text: str
    words: list[str]
    labels: LabelSet


def count_labels(examples: Iterable[Example]) -> Counter[str]:
    return Counter(label for example in examples for label in example.labels)


def _falls_in_dev(example: Example) -> bool:
    # Hashing the normalized text keeps duplicates together, and the split stable as a file grows.
    return fingerprint(example.words) < _DEV_SHARE * 2**32


def hold_out(examples: list[Example]) -> tuple[list[Example], list[Example]]:
    """Return the training and validation rows. At least half of each label's rows are training."""
    in_dev = list(map(_falls_in_dev, examples))
    totals = count_labels(examples)
    held = count_labels(compress(examples, in_dev))
    scarce = {label for label in held if 2 * held[label] > totals[label]}
    needed = {"".join(each.words) for each in examples if not scarce.isdisjoint(each.labels)}
    train, dev = [], []
    for example, falls_in_dev in zip(examples, in_dev, strict=True):
        if falls_in_dev and "".join(example.words) not in needed:
            dev.append(example)
        else:
            train.append(example)
    return (train, dev) if len(dev) >= FEWEST_DEV_ROWS else (examples, [])
