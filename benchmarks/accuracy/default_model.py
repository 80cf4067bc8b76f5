"""Measures the default model against the SVM on every data set, and against peers on a few.

Stop it at any time: it goes on where it was. Delete the results file after changing the recipe.
"""

import argparse
import re
import resource
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from operator import eq
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import torch
from sklearn.metrics import roc_auc_score

from benchmarks.accuracy.explanations import deletion_shares
from benchmarks.helpers.bench import read
from benchmarks.helpers.resumable import Results, read_results, run_missing
from benchmarks.peers.contestants import CONTESTANTS, load_fenlei
from fenlei import Classifier
from fenlei.evaluation.metrics import measure, measure_results
from fenlei.inference.cores import usable_cores
from fenlei.tables.labelled import Labelled, LabelSet
from fenlei_training.embeddings.pretrained.defaults import find_language

HERE = Path(__file__).parent
PEER_SETS = ("trec", "sst2", "banking77", "csl_titles")
# The tables' columns: who trains, and on which rows.
COLUMNS = [
    *((name, "all") for name in ("svm", "blend", "cascade")),
    *((name, rows) for rows in ("1000", "10-a-label") for name in ("svm", "cascade")),
]
# What else is recorded of the default model.
EXTRAS = ("sent_on", "calibration_error", "contribution", "weight", "negation")
COSTS = ("seconds", "peak_megabytes", "megabytes")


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


def execute(run: Run, data: Path, cache: Path) -> dict[str, float | str]:
    torch.set_num_threads(1)
    contestant, folder = CONTESTANTS[run.contestant], cache / run.key
    folder.mkdir(parents=True, exist_ok=True)
    train, test = take(read(data, run.data, "train"), run.rows), read(data, run.data, "test")
    started = time.process_time()
    contestant.train(train, folder)
    found = {"seconds": round(time.process_time() - started)}
    if contestant.load is not load_fenlei:
        predicted = [(label,) for label in contestant.load(folder)(test.texts)]
        return found | {"accuracy": measure(test.label_sets, predicted).accuracy}
    found["peak_megabytes"] = round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    model = Classifier.load(folder, "cpu", threads=1)
    found["device"] = model.manifest.training["device"]
    found["megabytes"] = round(sum(map(len, model.files.values())) / 1e6)
    results = model.classify(test.texts, top_k=1)
    figures = measure_results(test.label_sets, results)
    found |= {"accuracy": figures.accuracy, "calibration_error": figures.calibration_error}
    found["sent_on"] = mean(getattr(each, "stage", None) == "transformer" for each in results) * 1.0
    if run.rows == "all":
        found |= deletion_shares(model, test.texts[:: max(1, len(test.texts) // 400)], 40)
        found |= negation(model, run.data)
        if (data / run.data / "out_of_scope.tsv.gz").exists():
            others = model.classify(read(data, run.data, "out_of_scope").texts)
            scores = [each.score for each in results + others]
            found["auroc"] = roc_auc_score([1] * len(results) + [0] * len(others), scores)
    return found


def negation(model: Classifier, data: str) -> dict[str, float]:
    """Measure the model-labelled pairs of opposite sentences, if the data set has some."""
    rows = (
        line.split("\t") for line in (HERE / "negation_pairs.tsv").read_text("utf-8").splitlines()
    )
    texts = [text for name, *pair in rows if name == data for text in pair]
    right = map(eq, (each.label for each in model.classify(texts)), cycle(["positive", "negative"]))
    return {"negation": sum(right) / len(texts)} if texts else {}


def table_lines(sets: dict[str, str], results: Results) -> Iterator[str]:
    """`sets` gives each data set's language."""

    def figure(name: str, data: str, rows: str = "all", what: str = "accuracy") -> float | None:
        return results.get(Run(name, data, rows).key, {}).get(what)

    def line(*cells: object) -> str:
        shown = (f"{100 * each:.1f}" if isinstance(each, float) else each for each in cells)
        return f"| {' | '.join('' if each is None else str(each) for each in shown)} |"

    def fewer_errors(name: str, rows: str, language: str) -> float | None:
        """Compare the sums of the error rates, over the sets that have been run."""
        own = (data for data in sets if sets[data] == language)
        pairs = [(figure(name, data, rows), figure("svm", data, rows)) for data in own]
        errors = [(1 - ours, 1 - svm) for ours, svm in pairs if None not in (ours, svm)]
        ours, svm = map(sum, zip((0, 0), *errors, strict=True))
        return 1 - ours / svm if svm and name != "svm" else None

    yield line("data", *map(", ".join, COLUMNS), *EXTRAS, *COSTS)
    yield "|---" * (1 + len(COLUMNS) + len(EXTRAS) + len(COSTS)) + "|"
    for data in sets:
        accuracies = (figure(name, data, rows) for name, rows in COLUMNS)
        yield line(data, *accuracies, *(figure("cascade", data, what=w) for w in EXTRAS + COSTS))
    for language in sorted(set(sets.values())):
        yield line(f"fewer errors, {language}", *(fewer_errors(*c, language) for c in COLUMNS))
    for data in sets:
        if auroc := figure("cascade", data, what="auroc"):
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
    peer_sets = [data for data in (*PEER_SETS, "waimai") if data in sets]
    runs += [Run(name, data) for name in CONTESTANTS for data in peer_sets]
    jobs = {  # In the order of the patterns.
        run.key: partial(execute, run, arguments.data, arguments.cache)
        for part in arguments.only
        for run in runs
        if re.search(part, run.key)
    }
    run_missing(jobs, arguments.results, arguments.workers)
    languages = {name: find_language(read(arguments.data, name, "test").texts) for name in sets}
    print(*table_lines(languages, read_results(arguments.results)), sep="\n")


if __name__ == "__main__":
    main()
