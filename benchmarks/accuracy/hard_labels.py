"""Measures the default model on a rare label and on several labels a text, and `audit` on noise."""

import argparse
import random
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.accuracy.published_splits import measure_every_row
from benchmarks.helpers.bench import read
from benchmarks.helpers.resumable import read_results, run_missing
from fenlei import Classifier
from fenlei.evaluation.metrics import Figures, measure
from fenlei.inference.cores import usable_cores
from fenlei.tables.columns import Columns
from fenlei.tables.labelled import Labelled, read_labelled
from fenlei_training.analysis.audit import audit_rows
from fenlei_training.analysis.baseline import Baseline
from fenlei_training.config import choose_settings
from fenlei_training.pipeline import Plan, train_model

RARE_SHARE, NOISE_SHARE = 0.02, 0.05


def measure_model(architecture: str, train: Labelled, test: Labelled, seed: int) -> Figures:
    with TemporaryDirectory() as scratch:
        plan = Plan(architecture, choose_settings(architecture), seed=seed, threads=1)
        train_model(plan, Path(scratch), train)
        return measure_every_row(Classifier.load(scratch, "cpu", threads=1), test)


def thinned(rows: Labelled, label: str, seed: int) -> Labelled:
    own = [at for at, labels in enumerate(rows.label_sets) if label in labels]
    kept = round((len(rows.texts) - len(own)) * RARE_SHARE / (1 - RARE_SHARE))
    dropped = set(random.Random(seed).sample(own, len(own) - kept))
    return rows.take([at for at in range(len(rows.texts)) if at not in dropped])


def rare_label(architecture: str, data: Path, name: str, label: str, seed: int) -> dict[str, float]:
    train, test = (thinned(read(data, name, split), label, seed) for split in ("train", "test"))
    svm = measure(test.label_sets, Baseline(train, class_weight="balanced").predict(test.texts))
    ours = measure_model(architecture, train, test, seed).per_label[label]
    return {"f1": ours.f1, "recall": ours.recall, "weighted_svm_f1": svm.per_label[label].f1}


def several_labels(architecture: str, data: Path, name: str) -> dict[str, float]:
    paths = (data / name / f"{split}.tsv.gz" for split in ("train", "test"))
    train, test = (read_labelled(path, Columns(separator=",")) for path in paths)
    figures = measure_model(architecture, train, test, seed=0)
    return {"macro_f1": figures.macro_f1, "micro_f1": figures.micro_f1}


def wrong_labels(data: Path, name: str) -> dict[str, float]:
    rows, chooser = read(data, name, "train"), random.Random(0)
    names, labels = rows.label_names, list(rows.label_sets)
    changed = chooser.sample(range(len(labels)), round(NOISE_SHARE * len(labels)))
    for at in changed:
        labels[at] = (chooser.choice([each for each in names if each not in labels[at]]),)
    top = {cells[0] for cells in audit_rows(replace(rows, label_sets=labels), None)[: len(changed)]}
    return {"changed_among_top": sum(rows.lines[at] in top for at in changed) / len(changed)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with waimai, banking77 and goemotions")
    parser.add_argument("--results", type=Path, default=Path(__file__).with_suffix(".jsonl"))
    parser.add_argument("--arch", default="cascade")
    parser.add_argument("--only", default="", help="a pattern such as ^rare")
    parser.add_argument("--workers", type=int, default=usable_cores())
    arguments = parser.parse_args()
    data, arch = arguments.data, arguments.arch
    jobs = {
        f"several_goemotions_{arch}": partial(several_labels, arch, data, "goemotions"),
        **{
            f"rare_waimai_{n}_{arch}": partial(rare_label, arch, data, "waimai", "negative", n)
            for n in range(3)
        },
        **{f"audit_{name}": partial(wrong_labels, data, name) for name in ("banking77", "waimai")},
    }
    chosen = {key: job for key, job in jobs.items() if re.search(arguments.only, key)}
    run_missing(chosen, arguments.results, arguments.workers)
    for key, result in sorted(read_results(arguments.results).items()):
        print(key, *(f"{name} {value:.1%}" for name, value in result.items() if name != "run"))


if __name__ == "__main__":
    main()
