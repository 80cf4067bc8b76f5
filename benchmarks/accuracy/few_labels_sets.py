"""The pools, test rows and readable label names of the benchmark of few labels."""

import random
from pathlib import Path

from benchmarks.helpers.bench import read
from fenlei.tables.labelled import Labelled

SETS = ("banking77", "clinc150", "csl_titles", "toutiao")
POOL_ROWS, TEST_ROWS = 4000, 1500

# The other sets' labels are readable already, once underscores are spaces.
_TOUTIAO_NAMES = {
    "agriculture": "农业",
    "car": "汽车",
    "culture": "文化",
    "education": "教育",
    "entertainment": "娱乐",
    "finance": "财经",
    "game": "游戏",
    "house": "房产",
    "military": "军事",
    "sports": "体育",
    "stock": "股票",
    "story": "故事",
    "tech": "科技",
    "travel": "旅游",
    "world": "国际",
}


def _readable(rows: Labelled, name: str) -> Labelled:
    names = _TOUTIAO_NAMES if name == "toutiao" else {}
    rows.label_sets = [(names.get(own, own.replace("_", " ")),) for (own,) in rows.label_sets]
    return rows


def read_pool(data: Path, name: str, rows: int = POOL_ROWS) -> Labelled:
    """The training rows are shuffled, so the first ones are a random sample."""
    return _readable(read(data, name, "train").take(range(rows)), name)


def read_test(data: Path, name: str) -> Labelled:
    rows = read(data, name, "test")
    count = len(rows.texts)
    return _readable(rows.take(random.Random(0).sample(range(count), min(TEST_ROWS, count))), name)


def random_rows_a_label(pool: Labelled, count: int, seed: int) -> list[int]:
    order = random.Random(seed).sample(range(len(pool.texts)), len(pool.texts))
    own = ([at for at in order if pool.label_sets[at] == (label,)] for label in pool.label_names)
    return [at for rows in own for at in rows[:count]]
