"""Measures a model as papers do, so that the figures can be compared with theirs."""

from fenlei import Classifier
from fenlei.evaluation.metrics import Figures, measure_results
from fenlei.tables.labelled import Labelled


def measure_every_row(model: Classifier, split: Labelled) -> Figures:
    """Unlike `fenlei evaluate`, this keeps the few rows that the training split has too."""
    return measure_results(split.label_sets, model.classify(split.texts, top_k=1))
