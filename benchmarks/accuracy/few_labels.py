"""Measures training from the labels' names, and `sample`, against their peers.

Stop it at any time: it goes on where it was. The learning curves reuse each set's encodings. All
other figures are from saved models, through the same code as the commands.
"""

import argparse
import random
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean

import numpy as np
import torch
from scipy.special import softmax

import fenlei_training
from benchmarks.accuracy.few_labels_sets import (
    POOL_ROWS,
    SETS,
    random_rows_a_label,
    read_pool,
    read_test,
)
from benchmarks.helpers.bench import print_table
from benchmarks.helpers.resumable import Results, read_results, run_missing
from benchmarks.peers.contestants import labels_of
from benchmarks.peers.setfit_peer import run_setfit
from fenlei import Classifier
from fenlei.inference.cores import usable_cores
from fenlei.tables.labelled import Labelled
from fenlei_training.analysis.sample import choose_rows, rank_rows
from fenlei_training.architectures.from_names import fitting
from fenlei_training.architectures.from_names.adapting import Adapter
from fenlei_training.config import choose_settings
from fenlei_training.data.dataset import Resources, prepare_dataset
from fenlei_training.embeddings.pretrained.defaults import default_encoder
from fenlei_training.embeddings.pretrained.encoder import Encoder
from fenlei_training.embeddings.pretrained.fetching import fetch_encoder
from fenlei_training.fitting.job import Job

ROWS_A_LABEL, SEEDS, MIN_SCORE = 5, 3, 0.7
# The learning curve's counts of labels. `sample` is run once for each.
COUNTS = (50, 100, 150, 333, 500)


def _accuracy(predicted: Sequence[str | None], rows: Labelled) -> float:
    return mean(float(a == b) for a, b in zip(predicted, labels_of(rows), strict=True))


def _train(pool: Labelled, names: list[str], labelled: Sequence[int] = ()) -> Classifier:
    known = {at: pool.label_sets[at][0] for at in labelled}
    labels = list(map(known.get, range(len(pool.texts))))
    return fenlei_training.train(pool.texts, labels, label_names=names, device="cpu", threads=1)


def _sample(model: Classifier, pool: Labelled) -> list[int]:
    count = ROWS_A_LABEL * len(model.labels)
    return choose_rows(model, pool.texts, [False] * len(pool.texts), count)


def two_rounds(data: Path, name: str) -> dict[str, float]:
    """Train from the names, sample five rows a label, and train again."""
    pool, test = read_pool(data, name), read_test(data, name)
    started = time.process_time()
    first = _train(pool, pool.label_names)
    chosen = _sample(first, pool)
    found = {"round_seconds": time.process_time() - started}
    second = _train(pool, pool.label_names, chosen)
    found["seconds"] = time.process_time() - started
    found["estimate"] = second.manifest.training["cross-validation"]["accuracy"]
    for key, model in {"names": first, "sampled": second}.items():
        found[key] = _accuracy([each.label for each in model.classify(test.texts, 1)], test)
    encoder = Encoder(fetch_encoder(default_encoder(pool.texts)), torch.device("cpu"))
    nearest = (encoder.encode(test.texts) @ encoder.encode(pool.label_names).T).argmax(1)
    return found | {"nearest": _accuracy([pool.label_names[at] for at in nearest], test)}


def setfit(data: Path, name: str) -> dict[str, float]:
    pool, test = read_pool(data, name), read_test(data, name)
    rows = pool.take(random_rows_a_label(pool, ROWS_A_LABEL, seed=0))
    encoder = str(fetch_encoder(default_encoder(pool.texts)).folder)
    predicted, seconds = run_setfit(encoder, rows.texts, labels_of(rows), test.texts)
    return {"accuracy": _accuracy(predicted, test), "seconds": seconds}


def held_out(data: Path, name: str) -> dict[str, float]:
    """Leave a random quarter of the labels out of the list and the pool, and score their texts."""
    pool, test = read_pool(data, name), read_test(data, name)
    names = random.Random(0).sample(pool.label_names, len(pool.label_names) * 3 // 4)
    pool = pool.take([at for at, label in enumerate(labels_of(pool)) if label in names])
    is_in_scope, first, found = np.isin(labels_of(test), names), _train(pool, names), {}
    models = {"names": first, "sampled": _train(pool, names, _sample(first, pool))}
    for key, model in models.items():
        scores = np.array([each.score for each in model.classify(test.texts, 1)])
        inside, outside = scores[is_in_scope], scores[~is_in_scope]
        found[f"{key}_inside"] = (inside > MIN_SCORE).mean()
        found[f"{key}_outside"] = (outside > MIN_SCORE).mean()
        found[f"{key}_outside_at_75"] = (outside > np.quantile(inside, 0.25)).mean()
    return found


def curves(data: Path, name: str) -> dict[str, list[float]]:
    """For each seed, the pool is another part of a larger set of rows."""
    torch.set_num_threads(1)
    rows, test = read_pool(data, name, POOL_ROWS * 3 // 2), read_test(data, name)
    resources = Resources(labels=dict.fromkeys(rows.label_names, ""))
    settings, source = choose_settings("cascade"), replace(rows.take([]), unlabelled=rows.texts)
    dataset = prepare_dataset(source, None, resources, settings)
    fitted = fitting.prepare_encoder(Job("cascade", settings, dataset))
    words = list(map(dataset.tokenizer.words, rows.texts + test.texts))
    vectors, names = fitting.encode_texts(words, fitted).numpy(), fitting.encode_names(fitted)[0]
    labels = np.array(list(map(dataset.labels.index, labels_of(rows) + labels_of(test))))
    tests = slice(len(rows.texts), None)

    def curve(seed: int, is_random: bool) -> Iterator[float]:
        pool = np.array(random.Random(seed).sample(range(len(rows.texts)), POOL_ROWS))
        adapter, chosen = Adapter(vectors[pool], names), np.arange(0)
        head = adapter.fit(chosen, chosen)
        for count in COUNTS:
            rest = np.setdiff1d(np.arange(POOL_ROWS), chosen)
            new: Sequence[int] = range(count - len(chosen))
            if not is_random:
                order = np.concatenate([rest, chosen])
                scores = softmax(fitting.USUAL_SCALE * head.logits(adapter.centred[order]), 1)
                own = [words[at] for at in pool[order]]
                new = rank_rows(own, scores, len(rest), len(chosen), len(new), is_multi=False)
            chosen = np.concatenate([chosen, rest[new]])
            head = adapter.fit(chosen, labels[pool[chosen]])
            yield (head.logits(vectors[tests] - adapter.centre).argmax(1) == labels[tests]).mean()

    return {
        way: np.mean([[*curve(seed, way == "random")] for seed in range(SEEDS)], 0).tolist()
        for way in ("random", "sample")
    }


def print_results(results: Results) -> None:
    def row(title: str, part: str, key: str, at: int | None = None) -> list[str]:
        found = [results.get(f"{part}_{name}", {}).get(key) for name in SETS]
        if None in found:
            return [title, *["not run"] * (len(SETS) + 1)]
        values = [each if at is None else each[at] for each in found]
        form = (lambda x: f"{x:.0f}") if "seconds" in key else (lambda x: f"{100 * x:.1f}")
        return [title, *map(form, [*values, mean(values)])]

    keys = {
        "two_rounds": ("nearest", "names", "sampled", "estimate", "round_seconds", "seconds"),
        "setfit": ("accuracy", "seconds"),
        "held_out": [
            f"{model}_{share}"
            for model in ("names", "sampled")
            for share in ("inside", "outside", "outside_at_75")
        ],
    }
    print_table(
        ["", *SETS, "mean"],
        *(row(f"{part}: {key}", part, key) for part, own in keys.items() for key in own),
        *(
            row(f"{count} labels: {way}", "curves", way, at)
            for at, count in enumerate(COUNTS)
            for way in ("random", "sample")
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of data sets")
    parser.add_argument("--results", type=Path, default=Path(__file__).with_suffix(".jsonl"))
    parser.add_argument("--only", default="", help="a pattern such as ^setfit or toutiao")
    parser.add_argument("--workers", type=int, default=usable_cores())
    arguments = parser.parse_args()
    jobs = {
        key: partial(part, arguments.data, name)
        for part in (two_rounds, curves, held_out, setfit)
        for name in SETS
        if re.search(arguments.only, key := f"{part.__name__}_{name}")
    }
    run_missing(jobs, arguments.results, arguments.workers)
    print_results(read_results(arguments.results))


if __name__ == "__main__":
    main()
