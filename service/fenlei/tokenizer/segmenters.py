"""The ways to cut a run of Chinese characters into words."""

import warnings
from functools import cache
from typing import Literal

from fenlei.tokenizer.words import Segment, split_characters

SegmenterName = Literal["rjieba", "jieba", "char", "space"]


@cache
def load_segmenter(name: SegmenterName) -> Segment:
    """Cached, because a dictionary takes tens of megabytes and models can share it."""
    if name == "char":
        return split_characters
    if name == "space":
        return lambda run: [run]
    return _load_rjieba() if name == "rjieba" else _load_jieba()


def _load_rjieba() -> Segment:
    import rjieba

    return rjieba.Jieba().cut


def _load_jieba() -> Segment:
    with warnings.catch_warnings(action="ignore"):  # Its source predates current Python.
        import jieba

    segmenter = jieba.Tokenizer()
    # initialize() would write a cache to the shared temp folder, and unmarshal one found there.
    segmenter.FREQ, segmenter.total = segmenter.gen_pfdict(segmenter.get_dict_file())
    segmenter.initialized = True
    cut: Segment = segmenter.lcut
    return cut
