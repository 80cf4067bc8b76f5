"""Times the default model and its transformer against the same encoder, served the usual ways.

The cascades are those that accuracy/default_model.py leaves in its cache. The other models are
not trained, since their speed does not depend on their weights. It needs one quiet core.
"""

import argparse
import os
import random
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import torch

from benchmarks.accuracy.default_model import PEER_SETS, Run
from benchmarks.helpers.bench import print_table, read
from benchmarks.helpers.timing import alternate, time_python
from benchmarks.peers.contestants import load_fenlei, train_fenlei
from benchmarks.peers.encoders import RUNTIMES, train_encoder
from fenlei.bundle import holds_model
from fenlei_training.embeddings.pretrained.defaults import find_language

TEXTS, LONE_TEXTS = 256, 64
# Who is timed against whom. "best" is the faster of ONNX Runtime and OpenVINO.
RATIOS = [
    ("cascade", "torch"),
    ("cascade", "best"),
    ("transformer", "best"),
    ("transformer alone", "best alone"),
]


def untrained_models(data: Path, name: str, cache: Path) -> tuple[Path, Path]:
    """Return the folders of fenlei's transformer and of its peers, for this set's language."""
    rows = read(data, name, "train").take(range(200))
    ours, theirs = (
        cache / f"timing_{each}_{find_language(rows.texts)}" for each in ("ours", "peer")
    )
    if not holds_model(ours):
        theirs.mkdir(exist_ok=True)
        train_encoder(rows, theirs, epochs=0)
        train_fenlei(rows, ours, "transformer", epochs=0.01)
    return ours, theirs


def rates_on(data: Path, name: str, cache: Path, rounds: int) -> dict[str, float]:
    ours, theirs = untrained_models(data, name, cache)
    models = {"cascade": load_fenlei(cache / Run("cascade", name).key)}
    models["transformer"] = load_fenlei(ours)
    models |= {runtime: load(theirs) for runtime, load in RUNTIMES.items()}
    every = read(data, name, "test").texts
    texts = random.Random(0).sample(every, TEXTS)
    timers = {each: partial(time_python, model, texts, 32) for each, model in models.items()}
    for each in ("transformer", "onnx", "openvino"):
        timers[f"{each} alone"] = partial(time_python, models[each], texts[:LONE_TEXTS], 1)
    found = alternate(list(timers.values()), rounds)
    rates = {each: figures["rate"] for each, figures in zip(timers, found, strict=True)}
    for way in ("", " alone"):
        rates[f"best{way}"] = max(rates[f"onnx{way}"], rates[f"openvino{way}"])
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of data sets")
    parser.add_argument("--cache", type=Path, default=Path(__file__).parents[1] / ".cache")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    torch.set_num_threads(1)
    sets = [rates_on(arguments.data, name, arguments.cache, arguments.rounds) for name in PEER_SETS]

    def row(title: str, values: list[float], form: str) -> list[str]:
        return [title, *(form.format(each) for each in (*values, geometric_mean(values)))]

    print_table(
        ["", *PEER_SETS, "geometric mean"],
        *(row(each, [rates[each] for rates in sets], "{:,.0f}") for each in sets[0]),
        *(row(f"{a} / {b}", [rates[a] / rates[b] for rates in sets], "{:.1f}×") for a, b in RATIOS),
    )


if __name__ == "__main__":
    main()
