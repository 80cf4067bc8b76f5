"""Measures the accuracy that int8 costs the default model.

A saved model has only rounded weights, so each model is trained here, and its transformer is copied
before they are rounded. Stop it at any time: it goes on where it was.
"""

import argparse
import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from operator import eq
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.helpers.bench import print_table, read
from benchmarks.helpers.resumable import read_results, run_missing
from benchmarks.peers.contestants import CONTESTANTS, labels_of
from fenlei import Classifier
from fenlei.inference.cores import usable_cores
from fenlei.inference.engine import Outputs, Run
from fenlei.tables.labelled import Labelled
from fenlei_training.architectures.cascade import fitting
from fenlei_training.architectures.transformer.network import Transformer
from fenlei_training.fitting.job import Fitted
from fenlei_training.fitting.predicting import window_logits

_MOST_TEST_ROWS = 5000


@contextmanager
def keeping_float32() -> Iterator[Callable[[], Fitted]]:
    """Yield a function that returns the transformer which was trained inside, with no rounding."""
    copies, quantize = [], Transformer.quantize

    def copy_and_quantize(network: Transformer) -> None:
        copies.append(copy.deepcopy(network))
        quantize(network)

    with (
        patch.object(Transformer, "quantize", copy_and_quantize),
        patch.object(fitting, "export_transformer", wraps=fitting.export_transformer) as export,
    ):
        yield lambda: replace(export.call_args.args[0], network=copies[-1])


def compare(folder: Path, unrounded: Fitted, test: Labelled) -> dict[str, float]:
    """Classify with the saved model, and again with torch in place of its second engine."""
    model = Classifier.load(folder, "cpu", threads=1)
    texts, truth = test.texts[:_MOST_TEST_ROWS], labels_of(test)[:_MOST_TEST_ROWS]

    def run_in_torch(run: Run) -> Outputs:
        logits = window_logits(unrounded.network, run.windows, unrounded.window)
        return Outputs(unrounded.calibration.apply(logits).numpy(), [])

    int8 = [each.label for each in model.classify(texts)]
    with patch.object(model.engines[1], "run", run_in_torch):
        float32 = [each.label for each in model.classify(texts)]
    pairs = {"float32": (float32, truth), "int8": (int8, truth), "same_label": (int8, float32)}
    return {name: mean(map(eq, *pair, strict=True)) * 1.0 for name, pair in pairs.items()}


def execute(data: Path, name: str) -> dict[str, float]:
    with TemporaryDirectory() as folder, keeping_float32() as unrounded:
        CONTESTANTS["cascade"].train(read(data, name, "train"), Path(folder))
        return compare(Path(folder), unrounded(), read(data, name, "test"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of data sets")
    parser.add_argument("--sets", nargs="*", default=["clinc150", "sst1", "nlpcc2017"])
    parser.add_argument("--results", type=Path, default=Path(__file__).with_suffix(".jsonl"))
    parser.add_argument("--workers", type=int, default=usable_cores())
    arguments = parser.parse_args()
    jobs = {name: partial(execute, arguments.data, name) for name in arguments.sets}
    run_missing(jobs, arguments.results, arguments.workers)
    columns = ("float32", "int8", "same_label")
    results = read_results(arguments.results).items()
    rows = ([name, *(f"{run[each]:.2%}" for each in columns)] for name, run in results)
    print_table(["data", *columns], *rows)


if __name__ == "__main__":
    main()
