"""Trains fenlei's models. The names here are for notebooks and scripts."""

import os
from typing import TYPE_CHECKING

# By default torch's threads spin so long that one other busy program slows training tenfold.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

if TYPE_CHECKING:
    from fenlei_training.api import evaluate, train
    from fenlei_training.estimator import TextClassifier

__all__ = ["TextClassifier", "evaluate", "train"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that the command line does not wait for torch.
    if name in __all__:
        from fenlei_training import api, estimator

        return getattr(estimator if name == "TextClassifier" else api, name)
    raise AttributeError(f"module 'fenlei_training' has no attribute {name!r}")
