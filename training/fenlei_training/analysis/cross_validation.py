"""Estimates accuracy for a set that is too small to spare a validation set."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from fenlei.bundle import TokenizerSettings
from fenlei.classifier import Classifier
from fenlei.errors import FenleiError
from fenlei.evaluation.metrics import Figures, measure_results
from fenlei.tables.labelled import Labelled
from fenlei.tokenizer import Tokenizer
from fenlei_training.data.splitting import FEWEST_CROSS_VALIDATED, deal_folds
from fenlei_training.pipeline import Plan, train_model

logger = logging.getLogger(__name__)

_FOLDS = 3
# Each fold is a whole training, which takes minutes with more tokens than this.
_MOST_TOKENS = 20_000


def cross_validate(plan: Plan, data: Labelled) -> Figures | None:
    """Train a model for each fold, and measure the rows that it did not see."""
    words = list(map(Tokenizer(TokenizerSettings(spaced_numbers=True)).words, data.texts))
    is_too_few = sum(map(bool, words)) < FEWEST_CROSS_VALIDATED
    # A teacher may have been trained on any row.
    if is_too_few or sum(map(len, words)) > _MOST_TOKENS or plan.resources.teacher:
        return None
    logger.info("Estimating accuracy from %d more trainings. Ctrl-C keeps the saved model", _FOLDS)
    folds, plan = deal_folds(words, data.label_sets, _FOLDS), replace(plan, report=None)
    truth, results = [], []
    for fold in range(_FOLDS):
        train, held = (
            data.take([at for at, own in enumerate(words) if own and (folds[at] == fold) == side])
            for side in (False, True)
        )
        with TemporaryDirectory(ignore_cleanup_errors=True) as scratch, _without_logging():
            try:
                train_model(plan, Path(scratch) / "model", train)
            except FenleiError:  # A fold may lack a label that the plan needs.
                return None
            model = Classifier.load(Path(scratch) / "model", "cpu", plan.threads)
            results += model.classify(held.texts, top_k=1)
        truth += held.label_sets
    return measure_results(truth, results)


@contextmanager
def _without_logging() -> Iterator[None]:
    """Each fold would repeat what the first training said."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
