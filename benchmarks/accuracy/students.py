"""Distils the default model into each paper's network and into blend, and prints the table.

The teachers are the models that default_model.py leaves in its cache: `best` where there is one.
Stop it at any time: it goes on where it was.
"""

import argparse
import re
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.accuracy.default_model import Run
from benchmarks.accuracy.published_splits import measure_every_row
from benchmarks.helpers.bench import print_table, read
from benchmarks.helpers.resumable import read_results, run_missing
from fenlei import Classifier
from fenlei.bundle import holds_model, read_manifest
from fenlei.inference.cores import usable_cores
from fenlei_training.config import choose_settings
from fenlei_training.data.dataset import Resources
from fenlei_training.pipeline import Plan, train_model

HERE = Path(__file__).parent


class Student(NamedTuple):
    architecture: str
    data: str
    train: str = "train"
    # The paper's own choices for that data set, as in papers.toml.
    settings: tuple[tuple[str, Any], ...] = ()

    @property
    def key(self) -> str:
        return f"{self.architecture}_{self.data}"


STUDENTS = [
    Student("at-doucnn", "trec", settings=(("distance_decay", 0),)),
    Student("at-doucnn", "sst2", "train_phrases"),
    Student("at-doucnn", "sst1", "train_phrases"),
    Student("mwmpcnn", "sst1"),
    Student("iablstm", "mr"),
    Student("iablstm", "nlpcc2017"),
    Student("dac-rnn", "cnews", settings=(("widths", (3, 5)),)),
    Student("cnnsvm", "cnews"),
    Student("cnnsvm", "thucnews_titles"),
    *(Student("blend", data) for data in ("trec", "sst2", "mr")),
]


def find_teacher(data: str, cache: Path) -> Path | None:
    folders = (cache / Run(name, data).key for name in ("best", "cascade"))
    return next(filter(holds_model, folders), None)


def execute(student: Student, data: Path, cache: Path) -> dict[str, Any]:
    train, test = (read(data, student.data, split) for split in (student.train, "test"))
    dev = read(data, student.data, "dev") if (data / student.data / "dev.tsv.gz").exists() else None
    teacher, folder = find_teacher(student.data, cache), cache / f"student_{student.key}"
    settings = choose_settings(student.architecture, pretrained="auto", **dict(student.settings))
    plan = Plan(student.architecture, settings, Resources(teacher=teacher), threads=1)
    started = time.process_time()
    figures = train_model(plan, folder, train, dev, overwrite=True)
    found = {"seconds": round(time.process_time() - started), "teacher": teacher.name}
    found["dev_accuracy"] = next(iter(figures.values())).accuracy
    found["device"] = read_manifest(folder).training["device"]
    for name, path in {"accuracy": folder, "teacher_accuracy": teacher}.items():
        found[name] = measure_every_row(Classifier.load(path, "cpu", threads=1), test).accuracy
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of data sets")
    parser.add_argument("--results", type=Path, default=HERE / "students.jsonl")
    parser.add_argument("--cache", type=Path, default=HERE.parent / ".cache", help="for the models")
    parser.add_argument("--only", default="", help="a pattern such as ^blend or trec")
    parser.add_argument("--workers", type=int, default=usable_cores())
    arguments = parser.parse_args()
    jobs = {
        each.key: partial(execute, each, arguments.data, arguments.cache)
        for each in STUDENTS
        if re.search(arguments.only, each.key) and find_teacher(each.data, arguments.cache)
    }
    run_missing(jobs, arguments.results, arguments.workers)
    results = read_results(arguments.results)
    rows = [["student", "data", "test", "teacher", "its test", "seconds"]]
    for each in STUDENTS:
        if run := results.get(each.key):
            ours, theirs = (f"{100 * run[name]:.1f}" for name in ("accuracy", "teacher_accuracy"))
            rows.append(
                [each.architecture, each.data, ours, run["teacher"], theirs, run["seconds"]]
            )
    print_table(*rows)


if __name__ == "__main__":
    main()
