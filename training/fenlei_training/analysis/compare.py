"""Trains several architectures and the linear baseline on one split, and ranks them."""

import logging
import pickle
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fenlei.bundle import TokenizerSettings
from fenlei.classifier import Classifier
from fenlei.errors import DataError
from fenlei.evaluation.metrics import labels_of, measure
from fenlei.tables.labelled import Labelled, LabelSet
from fenlei.tokenizer import Tokenizer
from fenlei.tokenizer.fingerprints import fingerprint
from fenlei_training.analysis.baseline import Baseline
from fenlei_training.pipeline import Plan, train_model

logger = logging.getLogger(__name__)

BASELINE = "linear baseline"
_TEST_SHARE = 0.2
_FEWEST_TEST_ROWS = 5
_BATCH = 32

_Predict = Callable[[list[str]], list[LabelSet]]


@dataclass
class Standing:
    name: str
    accuracy: float
    accuracy_interval: tuple[float, float]
    macro_f1: float
    texts_per_second: float
    megabytes: float
    training_seconds: float
    has_thresholds: bool


def split_for_testing(rows: Labelled) -> tuple[Labelled, Labelled]:
    """Split by the other end of the hash than the validation set, which each model holds out."""
    is_test = [each >= (1 - _TEST_SHARE) * 2**32 for each in _fingerprints(rows)]
    train, test = (
        rows.take([at for at, each in enumerate(is_test) if each == side]) for side in (False, True)
    )
    if len(test.texts) < _FEWEST_TEST_ROWS or len(train.label_names) < 2:
        raise DataError(
            "There are too few rows or labels to hold out a fifth. Add some, or give --test."
        )
    return train, test


def without_training_rows(test: Labelled, train: Labelled) -> Labelled:
    """Rows that are in both files would favour the models that memorise best."""
    seen = set(_fingerprints(train))
    kept = [at for at, each in enumerate(_fingerprints(test)) if each not in seen]
    if not kept:
        raise DataError(
            "Every row of --test is in the training file too. Give other rows, or leave out --test."
        )
    if left_out := len(test.texts) - len(kept):
        logger.warning("Left out %s test rows that are in the training file", f"{left_out:,}")
    return test.take(kept)


def _fingerprints(rows: Labelled) -> list[int]:
    words = Tokenizer(TokenizerSettings(spaced_numbers=True)).words
    return [fingerprint(words(text)) for text in rows.texts]


def rank(plans: Sequence[Plan], train: Labelled, test: Labelled, scratch: Path) -> list[Standing]:
    """The best first. Each model is left in `scratch`, under its architecture's name."""
    standings = []
    for plan in plans:
        started, folder = time.perf_counter(), scratch / plan.architecture
        train_model(plan, folder, train)
        seconds, size = (
            time.perf_counter() - started,
            sum(e.stat().st_size for e in folder.iterdir()),
        )
        model = Classifier.load(folder, "cpu", threads=1)
        standing = _measure(plan.architecture, partial(_predict, model), test, size, seconds)
        standing.has_thresholds = bool(model.manifest.thresholds)
        standings.append(standing)
    logger.info("Training the %s", BASELINE)
    started = time.perf_counter()
    baseline = Baseline(train)
    seconds = time.perf_counter() - started
    standings.append(
        _measure(BASELINE, baseline.predict, test, len(pickle.dumps(baseline)), seconds)
    )
    if any(each.has_thresholds for each in standings):  # Accuracy would hide a rare label.
        return sorted(
            standings, key=lambda each: (-each.macro_f1, -each.accuracy, -each.texts_per_second)
        )
    return sorted(
        standings, key=lambda each: (-each.accuracy, -each.macro_f1, -each.texts_per_second)
    )


def _predict(model: Classifier, texts: list[str]) -> list[LabelSet]:
    return list(map(labels_of, model.classify(texts, top_k=1)))


def _measure(name: str, predict: _Predict, test: Labelled, size: int, seconds: float) -> Standing:
    texts = test.texts
    predict(texts[:_BATCH])
    started = time.perf_counter()
    predicted = [
        each for at in range(0, len(texts), _BATCH) for each in predict(texts[at : at + _BATCH])
    ]
    rate = len(texts) / (time.perf_counter() - started)
    figures = measure(test.label_sets, predicted)
    shares = (figures.accuracy, figures.accuracy_interval, figures.macro_f1)
    return Standing(name, *shares, rate, size / 1e6, seconds, has_thresholds=False)
