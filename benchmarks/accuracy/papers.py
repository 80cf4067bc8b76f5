"""Replicates the papers and prints the table. Stop it at any time: it goes on where it was.

In order: the SVM and each paper's model with both recipes; its ablations with the recipe that was
better on dev; two more seeds of whatever took under two minutes. Each run has one thread.
"""

import argparse
import hashlib
import json
import re
import time
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks.accuracy.chinese_vectors import write_vectors
from benchmarks.accuracy.published_splits import measure_every_row
from benchmarks.helpers.resumable import Results, read_results, run_missing
from fenlei import Classifier
from fenlei.evaluation.metrics import measure
from fenlei.inference.cores import usable_cores
from fenlei.tables.columns import Columns
from fenlei.tables.labelled import read_labelled
from fenlei_training.analysis.baseline import Baseline
from fenlei_training.config import choose_settings
from fenlei_training.data.dataset import Resources
from fenlei_training.pipeline import Plan, train_model
from fenlei_training.settings import Settings

HERE = Path(__file__).parent
QUICK_SECONDS = 120
CHINESE_VECTORS = "chinese.txt"
STAGES = ("default", "paper", "ablations", "seeds")


@dataclass(frozen=True)
class Run:
    architecture: str
    data: str
    train: str = "train"
    english: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    published: str = ""
    comparable: str = ""
    variant: str = ""
    recipe: str = "default"
    seed: int = 0

    def choose_settings(self) -> Settings:
        return choose_settings(self.architecture, self.recipe, **self.settings)

    @property
    def key(self) -> str:
        """It changes with the settings, so a result never outlives its recipe."""
        if self.architecture == "svm":
            return f"svm {self.data}"
        settings = json.dumps(self.choose_settings().model_dump(), sort_keys=True)
        digest = hashlib.sha256(settings.encode()).hexdigest()[:8]
        return f"{self.architecture} {self.data}/{self.train} {digest} seed {self.seed}"

    @property
    def svm(self) -> Run:
        return Run("svm", self.data, english=self.english)

    @property
    def seeds(self) -> list[Run]:
        return [replace(self, seed=seed) for seed in range(3)]


def execute(run: Run, data: Path, english: list[str], cache: Path) -> dict[str, float]:
    paths = (data / run.data / f"{name}.tsv.gz" for name in (run.train, "dev", "test"))
    train, dev, test = (read_labelled(path, Columns()) if path.exists() else None for path in paths)
    started = time.process_time()
    if run.architecture == "svm":
        predicted = Baseline(train).predict(test.texts)
        figures = {"test": measure(test.label_sets, predicted)}
    else:
        settings = run.choose_settings()
        if run.english:
            # The default recipe joins all files in one table; a paper has one file for each.
            joins = run.recipe == "default" and "channels" not in run.settings
            files = english if joins else english[: settings.table_count]
        else:  # The papers learn Chinese vectors from the one data set.
            files = [str(cache / CHINESE_VECTORS)] if run.recipe == "default" else []
        plan = Plan(run.architecture, settings, Resources(files), run.seed, threads=1)
        folder = cache / re.sub("[ /]", "_", run.key)
        figures = train_model(plan, folder, train, dev, overwrite=True)
        model = Classifier.load(folder, "cpu", threads=1)
        splits = {"dev": dev, "test": test}
        figures |= {name: measure_every_row(model, rows) for name, rows in splits.items() if rows}
    accuracies = {split: round(100 * each.accuracy, 2) for split, each in figures.items()}
    return accuracies | {"seconds": round(time.process_time() - started)}


def rows_of(study: Run, ablations: dict[str, Any], results: Results) -> list[Run]:
    """The study's recipes, then its ablations with the better of those that have run."""
    recipes = [study, replace(study, recipe="paper")]
    best = max(recipes, key=lambda run: results.get(run.key, {}).get("dev", 0))
    return recipes + [
        replace(best, variant=name, settings=best.settings | changes, published="", comparable="")
        for name, changes in ablations.get(study.architecture, {}).items()
    ]


def runs_of(stage: str, rows: list[Run], results: Results) -> list[Run]:
    if stage == "seeds":
        done = (row for row in rows if row.key in results)
        quick = (row for row in done if results[row.key]["seconds"] < QUICK_SECONDS)
        return [run for row in quick for run in row.seeds]
    return {"default": [rows[0].svm, rows[0]], "paper": rows[1:2], "ablations": rows[2:]}[stage]


def table_lines(rows: list[Run], results: Results) -> Iterator[str]:
    yield "| model | data | recipe | dev | test | SVM | published | comparable | seconds |"
    yield "|---" * 9 + "|"
    for row in rows:
        if not (done := [results[run.key] for run in row.seeds if run.key in results]):
            continue
        tests = [each["test"] for each in done]
        spread = f" ({min(tests):.1f} to {max(tests):.1f}, {len(done)} seeds)" * (len(done) > 1)
        cells = [
            f"`{row.architecture}` {row.variant}".strip(),
            row.data + " phrases" * (row.train == "train_phrases"),
            row.recipe,
            f"{mean(each['dev'] for each in done):.1f}" if "dev" in done[0] else "",
            f"{mean(tests):.1f}{spread}",
            f"{results[row.svm.key]['test']:.1f}" if row.svm.key in results else "",
            row.published,
            row.comparable,
            f"{mean(each['seconds'] for each in done):.0f}",
        ]
        yield f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of data sets; missing ones are skipped")
    parser.add_argument("vectors", type=Path, help="a folder with the English vector files")
    parser.add_argument("--studies", type=Path, default=HERE / "papers.toml")
    parser.add_argument("--results", type=Path, default=HERE / "papers.jsonl")
    parser.add_argument(
        "--stages", nargs="*", choices=STAGES, default=STAGES, help="none: only print"
    )
    parser.add_argument("--only", nargs="+", default=[""], help='such as trec, or "iablstm trec"')
    parser.add_argument(
        "--cache", type=Path, default=HERE.parent / ".cache", help="for vectors and models"
    )
    parser.add_argument("--workers", type=int, default=usable_cores())
    arguments = parser.parse_args()
    plan = tomllib.loads(arguments.studies.read_text("utf-8"))
    vectors = [str(arguments.vectors / name) for name in plan["vectors"]["english"]]
    studies = [Run(**each) for each in plan["studies"] if (arguments.data / each["data"]).is_dir()]
    chosen = [each for each in studies if any(part in each.key for part in arguments.only)]
    corpus = [arguments.data / name / "train.tsv.gz" for name in plan["vectors"]["chinese_from"]]
    chinese = arguments.cache / CHINESE_VECTORS
    if arguments.stages and not chinese.exists() and not all(each.english for each in chosen):
        arguments.cache.mkdir(parents=True, exist_ok=True)
        write_vectors(filter(Path.exists, corpus), chinese)
    for stage in arguments.stages:
        results = read_results(arguments.results)
        rows = (rows_of(study, plan["ablations"], results) for study in chosen)
        jobs = {
            run.key: partial(execute, run, arguments.data, vectors, arguments.cache)
            for own in rows
            for run in runs_of(stage, own, results)
        }
        run_missing(jobs, arguments.results, arguments.workers)
    results = read_results(arguments.results)
    rows = [row for study in studies for row in rows_of(study, plan["ablations"], results)]
    print(*table_lines(rows, results), sep="\n")


if __name__ == "__main__":
    main()
