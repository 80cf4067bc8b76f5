"""Cuts work into parts of bounded size."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

# What a text costs beyond its characters, so that many empty texts count as work too.
TEXT_OVERHEAD = 10


def split_windows(ids: list[int], window: int) -> list[list[int]]:
    """The fewest near-equal windows of at most `window` ids."""
    if len(ids) <= window:
        return [ids]
    count = -(-len(ids) // window)
    bounds = (len(ids) * index // count for index in range(count + 1))
    return [ids[start:end] for start, end in pairwise(bounds)]


def slice_texts(texts: Iterable[str], characters: int) -> Iterator[list[str]]:
    """Consecutive texts of at most that many characters in all; a longer text comes alone."""
    part: list[str] = []
    size = 0
    for text in texts:
        cost = len(text) + TEXT_OVERHEAD
        if part and size + cost > characters:
            yield part
            part, size = [], 0
        part.append(text)
        size += cost
    if part:
        yield part
