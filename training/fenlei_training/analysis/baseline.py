"""Trains TF-IDF with a linear SVM, the baseline that `compare` ranks the networks against."""

import warnings

import rjieba
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from fenlei.tables.labelled import Labelled, LabelSet
from fenlei_training.embeddings.pretrained.defaults import ENGLISH, default_encoder


class Baseline:
    """Uses words, bigrams and character n-grams. A tenth of the training rows chooses C."""

    def __init__(self, rows: Labelled, class_weight: str | None = None) -> None:
        words: dict[str, object] = {"token_pattern": r"\w+|[^\w\s]"}
        characters = {"analyzer": "char_wb", "ngram_range": (2, 5)}
        if default_encoder(rows.texts) != ENGLISH:
            words = {"tokenizer": _cut, "token_pattern": None}
            characters = {"analyzer": "char", "ngram_range": (1, 2)}
        features = make_union(
            TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), **words),
            TfidfVectorizer(sublinear_tf=True, min_df=2, **characters),
        )
        self._sets = MultiLabelBinarizer() if rows.is_multi else None
        if self._sets:
            svm = OneVsRestClassifier(LinearSVC(C=0.1, class_weight="balanced", random_state=0))
            truth = self._sets.fit_transform(rows.label_sets)
        else:
            svm = GridSearchCV(
                LinearSVC(class_weight=class_weight, random_state=0),
                {"C": [0.1, 0.3, 1, 3]},
                scoring=class_weight and "f1_macro",
                cv=ShuffleSplit(1, test_size=0.1, random_state=0),
            )
            truth = [label for (label,) in rows.label_sets]
        with warnings.catch_warnings(action="ignore"):
            self._model = make_pipeline(features, svm).fit(rows.texts, truth)

    def predict(self, texts: list[str]) -> list[LabelSet]:
        found = self._model.predict(texts)
        return list(self._sets.inverse_transform(found) if self._sets else zip(found.tolist()))


def _cut(text: str) -> list[str]:
    return rjieba.cut(text.encode(errors="replace").decode())
