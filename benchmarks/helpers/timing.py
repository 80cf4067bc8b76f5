"""Times contestants in turn."""

import time
from collections.abc import Callable
from statistics import median

Figures = dict[str, float]


def alternate(contestants: list[Callable[[], Figures]], rounds: int) -> list[Figures]:
    """Each contestant's medians. Taking turns spreads a machine's noise over all of them."""
    runs = [[measure() for measure in contestants] for _ in range(rounds)]
    return [
        {name: median(run[name] for run in own) for name in own[0]}
        for own in zip(*runs, strict=True)
    ]


def time_python(classify: Callable[[list[str]], object], texts: list[str], size: int) -> Figures:
    started = time.perf_counter()
    for start in range(0, len(texts), size):
        classify(texts[start : start + size])
    return {"rate": len(texts) / (time.perf_counter() - started)}
