"""Splits long texts into windows, and long lists of texts into slices of bounded size."""

from itertools import pairwise

# Each text counts as this many extra characters, so that many empty texts count as work too.
TEXT_OVERHEAD = 10


def split_windows(ids: list[int], window: int) -> list[list[int]]:
    """Split `ids` into the fewest windows of nearly equal length, at most `window` each."""
    if len(ids) <= window:
        return [ids]
    count = -(-len(ids) // window)
    bounds = (len(ids) * index // count for index in range(count + 1))
    return [ids[start:end] for start, end in pairwise(bounds)]


def slice_texts(texts: list[str], characters: int) -> list[list[str]]:
    """Group consecutive texts up to `characters` in total. A longer text gets its own group."""
    if sum(map(len, texts)) + TEXT_OVERHEAD * len(texts) <= characters:
        return [texts] if texts else []
    costs = [len(text) + TEXT_OVERHEAD for text in texts]
    return [texts[part] for part in slice_by_length(costs, characters)]


def slice_by_length(lengths: list[int], most: int) -> list[slice]:
    starts, size = [], most
    for at, length in enumerate(lengths):
        size += length
        if size > most:
            starts.append(at)
            size = length
    return [slice(*bounds) for bounds in pairwise([*starts, len(lengths)])]
