"""Loads a segmenter, which splits a run of Chinese characters into words."""

import warnings
from collections.abc import Mapping
from functools import cache
from typing import Any

from fenlei.bundle import SegmenterName
from fenlei.tokenizer.words import Segment, split_characters


def load_segmenter(name: SegmenterName, user_words: Mapping[str, int | None]) -> Segment:
    if name == "char":
        return split_characters
    if name == "space":
        return lambda run: [run]
    segmenter = _new_segmenter(name) if user_words else _shared_segmenter(name)
    # Add short words first: the frequency that keeps a word whole depends on those inside it.
    for word in sorted(user_words, key=len):
        segmenter.add_word(word.upper(), user_words[word], None)
    cut: Segment = segmenter.cut if name == "rjieba" else segmenter.lcut
    return cut


def _new_segmenter(name: str) -> Any:
    if name == "rjieba":
        import rjieba

        return rjieba.Jieba()
    with warnings.catch_warnings(action="ignore"):  # Its old source code raises warnings.
        import jieba

    segmenter = jieba.Tokenizer()
    # initialize() would write a cache to the shared temp folder, and unmarshal one found there.
    segmenter.FREQ, segmenter.total = segmenter.gen_pfdict(segmenter.get_dict_file())
    segmenter.initialized = True
    return segmenter


# A dictionary takes tens of megabytes, so models with no user words share one.
_shared_segmenter = cache(_new_segmenter)
