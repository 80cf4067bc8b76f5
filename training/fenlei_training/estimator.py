"""Wraps training and classifying as a scikit-learn estimator."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from fenlei.classifier import Classifier
from fenlei.results import Result
from fenlei.saving import write_model
from fenlei_training.api import as_texts, serving_device, train
from fenlei_training.label_encoding import LabelEncoding, fit_encoding


class TextClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Takes the arguments of `train`, settings included. Once fitted, `model_` is the model."""

    def __init__(
        self,
        *,
        arch: str | None = None,
        recipe: str | None = None,
        recall: Mapping[Any, float] | None = None,
        seed: int | None = None,
        device: str = "auto",
        threads: int | None = None,
        **settings: Any,
    ) -> None:
        self.arch, self.recipe, self.recall = arch, recipe, recall
        self.seed, self.device, self.threads = seed, device, threads
        self._settings = settings

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {**super().get_params(deep), **self._settings}

    def set_params(self, **params: Any) -> Self:
        """Any other name is a setting, which `fit` checks against the architecture."""
        named = self.get_params().keys() - self._settings.keys()
        self._settings = self._settings | {name: params[name] for name in params.keys() - named}
        super().set_params(**{name: params[name] for name in params.keys() & named})
        return self

    def fit(self, X: Any, y: Any, dev: tuple[Any, Any] | None = None) -> Self:  # noqa: N803
        """`y` has a label for each text, a list of labels, or a row of 0 and 1."""
        encoding = fit_encoding(y)
        if dev is not None:
            texts, labels = dev
            dev = (_texts_of(texts), encoding.to_names(labels))
        recall = {encoding.name_of(label): share for label, share in (self.recall or {}).items()}
        arguments: dict[str, Any] = self.get_params() | {"dev": dev, "recall": recall}
        arguments["single_label"] = not encoding.is_multi
        self.model_ = train(_texts_of(X), encoding.to_names(y), **arguments)
        self._encoding: LabelEncoding = encoding
        self.classes_ = encoding.classes
        return self

    def predict(self, X: Any) -> Any:  # noqa: N803
        """Return labels in the form and type that `fit` was given. Thresholds apply."""
        results = self._classify(X, top_k=1)
        return self._encoding.from_results(results)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:  # noqa: N803
        """Return the scores as [texts, classes], in the order of `classes_`."""
        results = self._classify(X, top_k=None)
        return self._encoding.scores_of(results)

    def _classify(self, texts: Any, top_k: int | None) -> list[Result]:
        check_is_fitted(self)
        return self.model_.classify(_texts_of(texts), top_k or len(self.classes_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A running model cannot be pickled, but its files can."""
        state = dict(super().__getstate__())
        if model := state.get("model_"):
            state["model_"] = (model.manifest, model.files)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        stored = state.pop("model_", None)
        super().__setstate__(state)
        if stored:
            with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
                write_model(Path(scratch), *stored)
                self.model_ = Classifier.load(scratch, serving_device(self.device), self.threads)


def _texts_of(table: Iterable[Any]) -> list[str]:
    """A table of one column is what `ColumnTransformer` passes on."""
    if getattr(table, "shape", ())[1:] == (1,):
        table = np.asarray(table, object)[:, 0]
    return as_texts(table, "X")
