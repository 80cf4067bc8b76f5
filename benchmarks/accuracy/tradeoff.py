"""Accuracy against speed, for the models that default_model.py trained. It needs quiet."""

import argparse
import os
from functools import partial
from pathlib import Path
from statistics import geometric_mean, mean

import torch
from matplotlib import pyplot

from benchmarks.accuracy.default_model import PEER_SETS, Run, add_arguments
from benchmarks.helpers.bench import read
from benchmarks.helpers.resumable import read_results
from benchmarks.helpers.timing import alternate, time_python
from benchmarks.peers.contestants import CONTESTANTS

NAMES = {
    "best": "fenlei, effort best",
    "cascade": "fenlei",
    "blend": "fenlei, blend",
    "none": "fenlei, pretrained none",
    "svm": "TF-IDF and SVM",
    "fasttext": "fastText",
    "model2vec": "model2vec",
    "encoder": "the encoder in torch",
}
# Where a name would run into its neighbour's.
LABEL_PLACES = {
    NAMES["best"]: ((-7, -3), "right"),
    NAMES["blend"]: ((0, -14), "center"),
    NAMES["svm"]: ((-7, -3), "right"),
}


def rates_on(
    data: Path, name: str, contestants: list[str], cache: Path, rounds: int
) -> list[float]:
    texts = read(data, name, "test").texts
    spread = texts[:: max(1, len(texts) // 480)][:480]
    loaded = (CONTESTANTS[each].load(cache / Run(each, name).key) for each in contestants)
    timers = [partial(time_python, classify, spread, 32) for classify in loaded]
    return [figures["rate"] for figures in alternate(timers, rounds)]


def draw(points: dict[str, tuple[float, float]], path: Path) -> None:
    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "fenlei"}
    figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    for name, point in points.items():
        axes.scatter(*point, color="#c0392b" if name.startswith("fenlei") else "#555555")
        offset, side = LABEL_PLACES.get(name, ((7, -3), "left"))
        axes.annotate(name, point, offset, textcoords="offset points", ha=side, fontsize=9)
    axes.set(xscale="log", xlabel="texts per second on one core", ylabel="mean accuracy, %")
    axes.set_xlim(right=8 * max(rate for rate, _ in points.values()))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    parser.add_argument("--chart", type=Path, default=Path("accuracy-speed.svg"))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    torch.set_num_threads(1)
    results = read_results(arguments.results)
    names = {
        contestant: name
        for contestant, name in NAMES.items()
        if all(Run(contestant, each).key in results for each in PEER_SETS)
    }
    by_set = [
        rates_on(arguments.data, each, list(names), arguments.cache, arguments.rounds)
        for each in PEER_SETS
    ]
    print(
        "| |", " | ".join(PEER_SETS), "| mean | texts/s, English | texts/s, Chinese | training, s |"
    )
    print("|---" * (len(PEER_SETS) + 5) + "|")
    points = {}
    for (contestant, name), rates in zip(names.items(), zip(*by_set, strict=True), strict=True):
        runs = [results[Run(contestant, each).key] for each in PEER_SETS]
        accuracies = [100 * run["accuracy"] for run in runs]
        points[name] = (geometric_mean(rates), mean(accuracies))
        *english, chinese = rates
        whole = (geometric_mean(english), chinese, mean(run["seconds"] for run in runs))
        cells = [f"{each:.1f}" for each in (*accuracies, mean(accuracies))]
        print("|", " | ".join([name, *cells, *(f"{each:,.0f}" for each in whole)]), "|")
    draw(points, arguments.chart)


if __name__ == "__main__":
    main()
