"""TF-IDF with a linear SVM: the accuracy that a network has to justify itself against."""

from collections.abc import Sequence

import rjieba
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.svm import LinearSVC


def fit_svm(texts: Sequence[str], labels: Sequence[str], english: bool) -> Pipeline:
    """Words, word pairs and character n-grams; C is chosen on a tenth of the training rows."""
    if english:
        words = {"token_pattern": r"\w+|[^\w\s]"}
        characters = {"analyzer": "char_wb", "ngram_range": (2, 5)}
    else:
        words = {"tokenizer": _cut, "token_pattern": None}
        characters = {"analyzer": "char", "ngram_range": (1, 2)}
    features = make_union(
        TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), **words),
        TfidfVectorizer(sublinear_tf=True, min_df=2, **characters),
    )
    tenth = ShuffleSplit(1, test_size=0.1, random_state=0)
    svm = GridSearchCV(LinearSVC(random_state=0), {"C": [0.1, 0.3, 1, 3]}, cv=tenth)
    return make_pipeline(features, svm).fit(texts, labels)


def _cut(text: str) -> list[str]:
    return rjieba.cut(text)
