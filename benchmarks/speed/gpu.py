"""Times models on an NVIDIA GPU: against their encoder's plain ONNX export, and against the CPU.

The cascades and `blend` are those that accuracy/default_model.py leaves in its cache.
"""

import argparse
import os
import random
from collections.abc import Iterator
from functools import partial
from operator import eq
from pathlib import Path
from statistics import mean

from benchmarks.accuracy.default_model import PEER_SETS, Run
from benchmarks.accuracy.published_splits import measure_every_row
from benchmarks.helpers.bench import HEADLINES, Bench, print_table, read
from benchmarks.helpers.timing import alternate, time_python
from benchmarks.peers.contestants import load_fenlei
from benchmarks.peers.encoders import Classify, load_on_cuda
from benchmarks.speed.encoders import untrained_models
from benchmarks.speed.python import ARCHITECTURES
from fenlei import Classifier
from fenlei.bundle import holds_model

# Each size of a call, and how many texts are timed with it.
CALLS = {1: 96, 32: 512, 1024: 1024}


def rate_rows(name: str, models: dict[str, Classify], texts: list[str]) -> Iterator[list[str]]:
    """Each model's texts a second, for each size of a call. The first of the rounds warms up."""
    texts, columns = random.Random(0).choices(texts, k=max(CALLS)), []
    for size, count in CALLS.items():
        timers = [partial(time_python, each, texts[:count], size) for each in models.values()]
        columns.append([f"{each['rate']:,.0f}" for each in alternate(timers, 3)])
    return ([name, *row] for row in zip(models, *columns, strict=True))


def _cascades(bench: Bench) -> dict[str, Path]:
    folders = {name: bench.cache / Run("cascade", name).key for name in PEER_SETS}
    return {name: folder for name, folder in folders.items() if holds_model(folder)}


def against_plain_export(bench: Bench) -> None:
    table = [["data", "texts/s, by texts a call", *CALLS]]
    for name, folder in _cascades(bench).items():
        ours, theirs = untrained_models(bench.data, name, bench.cache)
        models = {f"cascade, {each}": load_fenlei(folder, each) for each in ("auto", "cuda")}
        models["transformer"] = load_fenlei(ours, "cuda")
        models["plain export"] = load_on_cuda(theirs)
        table += rate_rows(name, models, bench.texts(name))
    print_table(*table)


def against_the_cpu(bench: Bench) -> None:
    table = [["network", "texts/s, by texts a call", *CALLS]]
    folders = {each: bench.twins(each, "default")[0] for each in ARCHITECTURES}
    for name, folder in {"blend": bench.cache / Run("blend", HEADLINES).key, **folders}.items():
        models = {device: load_fenlei(folder, device) for device in ("cpu", "cuda")}
        table += rate_rows(name, models, bench.texts())
    print_table(*table)


def agreement(bench: Bench) -> None:
    """The CPU multiplies in int8 and CUDA in float32, so this also shows what int8 costs."""
    table = [["data", "accuracy, CPU", "CUDA", "same label", "largest change with the batch"]]
    for name, folder in _cascades(bench).items():
        test = read(bench.data, name, "test")
        cpu, cuda = (Classifier.load(folder, device) for device in ("cpu", "cuda"))
        labels = ([each.label for each in model.classify(test.texts)] for model in (cpu, cuda))
        shares = [measure_every_row(model, test).accuracy for model in (cpu, cuda)]
        shares.append(mean(map(eq, *labels, strict=True)))
        together = zip(test.texts[:200], cuda.classify(test.texts), strict=False)
        change = max(abs(cuda.classify([text])[0].score - each.score) for text, each in together)
        table.append([name, *(f"{each:.2%}" for each in shares), f"{change:.0e}"])
    print_table(*table)


PARTS = {"export": against_plain_export, "cpu": against_the_cpu, "agreement": agreement}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of data sets")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--cache", type=Path, default=Path(__file__).parents[1] / ".cache")
    arguments = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # Every contestant gets one thread.
    bench = Bench(arguments.data, arguments.cache.resolve(), "cuda", rounds=3, cores=[])
    for name in arguments.only:
        PARTS[name](bench)


if __name__ == "__main__":
    main()
