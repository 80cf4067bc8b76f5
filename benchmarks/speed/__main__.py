"""Times fenlei and its peers in turn, on one core, and prints ratios.

It needs Linux, two quiet cores, wrk, and an environment with what peers/requirements.txt lists.
"""

import argparse
import os
import shutil
from pathlib import Path

from benchmarks.helpers.bench import Bench
from benchmarks.speed.files import large_files
from benchmarks.speed.footprint import footprint
from benchmarks.speed.http import against_servers
from benchmarks.speed.python import against_usual, by_length
from benchmarks.speed.training import against_plain_loop

PARTS = {
    "python": against_usual,
    "http": against_servers,
    "length": by_length,
    "files": large_files,
    "training": against_plain_loop,
    "footprint": footprint,
}


def draw(ratios: dict[str, float], path: Path) -> None:
    from matplotlib import pyplot

    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "fenlei", "font.size": 9}
    figure, axes = pyplot.subplots(figsize=(7, 0.3 * len(ratios) + 0.7), layout="constrained")
    axes.bar_label(
        axes.barh(list(ratios), ratios.values(), color="#c0392b"), fmt="%.1f×", padding=3
    )
    axes.axvline(1, color="#555555", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("times as fast, on one core")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of data sets")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cache", type=Path, default=Path(__file__).parents[1] / ".cache")
    parser.add_argument("--chart", type=Path, help="an SVG file for the ratios")
    arguments = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2 or not shutil.which("wrk"):
        parser.error("it needs two cores and wrk (apt-get install wrk)")
    os.sched_setaffinity(0, cores[:1])  # Every process that it starts inherits this.
    os.environ["OMP_NUM_THREADS"] = "1"
    arguments.cache.mkdir(exist_ok=True)
    bench = Bench(
        arguments.data, arguments.cache.resolve(), arguments.device, arguments.rounds, cores
    )
    for name in arguments.only:
        PARTS[name](bench)
    if arguments.chart:
        draw(bench.ratios, arguments.chart)


if __name__ == "__main__":
    main()
