"""Splits a validation set off the training rows."""

from collections import Counter
from collections.abc import Iterable
from itertools import compress
from typing import Any, NamedTuple

from fenlei.tables.labelled import LabelSet
from fenlei.tokenizer.fingerprints import fingerprint

_DEV_SHARE = 0.1
# A smaller validation set is too noisy for early stopping, so its rows are trained on instead.
FEWEST_DEV_ROWS = 30
# With fewer rows, an estimate's interval would span most of the range.
FEWEST_CROSS_VALIDATED = 10


class Example(NamedTuple):
    text: str
    words: list[str]
    labels: LabelSet


def count_labels(examples: Iterable[Example]) -> Counter[str]:
    return Counter(label for example in examples for label in example.labels)


def hold_out(
    examples: list[Example], eligible: list[bool] | None = None
) -> tuple[list[Example], list[Example]]:
    """Return the training and validation rows. At least half of each label's rows are training.

    Only the `eligible` rows are held out, if they are given.
    """
    eligible = eligible or [True] * len(examples)
    limit = _DEV_SHARE * 2**32 * len(examples) / max(1, sum(eligible))
    # Hashing the normalized text keeps duplicates together, and the split stable as a file grows.
    in_dev = [
        may and fingerprint(example.words) < limit
        for example, may in zip(examples, eligible, strict=True)
    ]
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


def deal_folds(texts: Iterable[list[str]], labels: Iterable[Any], count: int) -> list[int]:
    """Return each row's fold. The folds are stratified, and copies of a text share one."""
    keys = list(map("".join, texts))
    by_label = sorted(zip(labels, keys, strict=True))
    fold_of = {key: at % count for at, key in enumerate(dict.fromkeys(key for _, key in by_label))}
    return [fold_of[key] for key in keys]
