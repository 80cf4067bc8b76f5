"""Measures the default model against the SVM on every data set, and against peers on a few.

Stop it at any time: it goes on where it was. Delete the results file after changing the recipe.
"""

import argparse
import re
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import torch
from sklearn.metrics import roc_auc_score

from benchmarks.accuracy.explanations import deletion_shares
from benchmarks.accuracy.published_splits import measure_every_row
from benchmarks.helpers.bench import read
from benchmarks.helpers.resumable import Results, read_results, run_missing
from benchmarks.peers.contestants import CONTESTANTS, load_blend
from fenlei import Classifier
from fenlei.evaluation.metrics import measure
from fenlei.inference.cores import usable_cores
from fenlei.tables.labelled import Labelled, LabelSet

HERE = Path(__file__).parent
PEER_SETS = ("trec", "sst2", "banking77", "csl_titles")
# The table's columns: who trains, and on which rows.
COLUMNS = [
    *((name, "all") for name in ("svm", "blend", "none")),
    *((name, rows) for rows in ("1000", "10-a-label") for name in ("svm", "blend")),
]


class Run(NamedTuple):
    contestant: str
    data: str
    rows: str = "all"

    @property
    def key(self) -> str:
        return "_".join(self)


def take(table: Labelled, rows: str) -> Labelled:
    """The first rows of the file, which is shuffled."""
    seen: Counter[LabelSet] = Counter()
    kept = []
    for position, label in enumerate(table.label_sets):
        seen[label] += 1
        if {"all": True, "1000": position < 1000, "10-a-label": seen[label] <= 10}[rows]:
            kept.append(position)
    return table.take(kept)


def execute(run: Run, data: Path, cache: Path) -> dict[str, float]:
    torch.set_num_threads(1)
    contestant, folder = CONTESTANTS[run.contestant], cache / run.key
    folder.mkdir(parents=True, exist_ok=True)
    train, test = take(read(data, run.data, "train"), run.rows), read(data, run.data, "test")
    started = time.process_time()
    contestant.train(train, folder)
    found = {"seconds": round(time.process_time() - started)}
    if contestant.load is not load_blend:
        predicted = [(label,) for label in contestant.load(folder)(test.texts)]
        return found | {"accuracy": measure(test.label_sets, predicted).accuracy}
    model = Classifier.load(folder, "cpu", threads=1)
    figures = measure_every_row(model, test)
    found |= {"accuracy": figures.accuracy, "calibration_error": figures.calibration_error}
    if run == Run("blend", run.data):
        found |= deletion_shares(model, test.texts[:: max(1, len(test.texts) // 400)], 100)
        if (data / run.data / "out_of_scope.tsv.gz").exists():
            others = read(data, run.data, "out_of_scope").texts
            scores = [result.score for result in model.classify(test.texts + others)]
            found["auroc"] = roc_auc_score([1] * len(test.texts) + [0] * len(others), scores)
    return found


def table_lines(sets: list[str], results: Results) -> Iterator[str]:
    def figure(name: str, data: str, rows: str = "all", what: str = "accuracy") -> float | None:
        return results.get(Run(name, data, rows).key, {}).get(what)

    def line(*cells: object) -> str:
        shown = (f"{100 * each:.1f}" if isinstance(each, float) else each for each in cells)
        return f"| {' | '.join('' if each is None else str(each) for each in shown)} |"

    def average(values: list[float | None]) -> float | None:
        return None if None in values else mean(values)

    def fewer_errors(name: str, data: str, rows: str) -> float | None:
        ours, svm = figure(name, data, rows), figure("svm", data, rows)
        return None if name == "svm" or None in (ours, svm) else (ours - svm) / max(1 - svm, 1e-9)

    extras = ("calibration_error", "contribution", "weight")
    yield line("data", *map(", ".join, COLUMNS), *extras, "seconds")
    yield "|---" * (2 + len(COLUMNS) + len(extras)) + "|"
    for data in sets:
        accuracies = (figure(name, data, rows) for name, rows in COLUMNS)
        yield line(
            data, *accuracies, *(figure("blend", data, what=w) for w in (*extras, "seconds"))
        )
    yield line(
        "fewer errors; mean",
        *(average([fewer_errors(name, data, rows) for data in sets]) for name, rows in COLUMNS),
        *(average([figure("blend", data, what=what) for data in sets]) for what in extras),
        None,
    )
    for data in sets:
        if auroc := figure("blend", data, what="auroc"):
            yield f"\nAUROC for the out-of-scope rows of {data}: {auroc:.3f}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="a folder of data sets")
    parser.add_argument("--results", type=Path, default=HERE / "default_model.jsonl")
    parser.add_argument("--cache", type=Path, default=HERE.parent / ".cache", help="for the models")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    parser.add_argument(
        "--only", nargs="*", default=[""], help="patterns such as ^svm or trec; none: only print"
    )
    parser.add_argument("--skip", nargs="*", default=["goemotions"], help="multi-label data sets")
    parser.add_argument("--workers", type=int, default=usable_cores())
    arguments = parser.parse_args()
    found = sorted(path.parent.name for path in arguments.data.glob("*/train.tsv.gz"))
    sets = [name for name in found if name not in arguments.skip]
    runs = [Run(name, data, rows) for name, rows in COLUMNS for data in sets]
    runs += [Run(name, data) for name in CONTESTANTS for data in PEER_SETS if data in sets]
    jobs = {
        run.key: partial(execute, run, arguments.data, arguments.cache)
        for run in runs
        if any(re.search(part, run.key) for part in arguments.only)
    }
    run_missing(jobs, arguments.results, arguments.workers)
    print(*table_lines(sets, read_results(arguments.results)), sep="\n")


if __name__ == "__main__":
    main()
