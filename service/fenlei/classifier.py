"""Texts in, results out: the one implementation behind Python, the command line and HTTP."""

import os
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Self, get_args

import numpy as np

from fenlei.bundle import Job, Manifest, read_manifest, read_words
from fenlei.engine import Aimed, Details, Engine, Floats, Window, start_engine
from fenlei.errors import ModelError, listed, quoted
from fenlei.explanation import join_matrices, weigh_tokens
from fenlei.results import AttentionResult, LabelScore, MatrixResult, Offsets, Result, Token
from fenlei.tokenizer import Tokenizer
from fenlei.tokenizer.vocabulary import Vocabulary
from fenlei.windows import slice_texts, split_windows

# Of one window: its logits, the best labels and their scores, its length and its details.
Scored = tuple[Floats, list[str], list[float], int, Details]

# Work is done in slices of this size, so that only the results grow with the input.
_SLICE_CHARACTERS = 30_000


class Classifier:
    """A loaded model. It may be called from several threads at once."""

    def __init__(self, name: str, manifest: Manifest, words: list[str], engine: Engine) -> None:
        self.name = name
        self.manifest = manifest
        self.version = manifest.version
        self.labels = manifest.labels
        self.device = engine.device
        self.engine = engine
        self._window = manifest.window
        self._positions = {label: at for at, label in enumerate(manifest.labels)}
        self._label_array = np.array(manifest.labels, object)
        self._tokenizer = Tokenizer(manifest.tokenizer)
        self._vocabulary = Vocabulary(words, manifest.tokenizer.stop_words)

    @classmethod
    def load(
        cls, folder: str | os.PathLike[str], device: str = "auto", threads: int | None = None
    ) -> Self:
        folder = Path(folder)
        manifest = read_manifest(folder)
        engine = start_engine(folder, manifest, device, threads)
        name = Path(os.path.normpath(folder.absolute())).name
        model = cls(name, manifest, read_words(folder, manifest), engine)
        if any(model.encode(probe.text) != probe.ids for probe in manifest.probes):
            raise ModelError(
                f"The model in {quoted(folder)} was trained with a tokenizer that splits texts "
                "differently. Reinstall fenlei, which pins rjieba, jieba and OpenCC."
            )
        return model

    def classify(self, texts: Iterable[str], top_k: int = 3, min_score: float = 0) -> list[Result]:
        """One result a text, in the same order."""
        return [
            self.decide(scored, top_k, min_score)
            for part in _checked_slices(texts, top_k, min_score)
            for scored in self._score_texts("classify", self._split_texts(part), top_k)
        ]

    def attention(
        self,
        texts: Iterable[str],
        top_k: int = 3,
        min_score: float = 0,
        offsets: Offsets = "codepoints",
        matrix: bool = False,
        explain: str | None = None,
    ) -> list[AttentionResult]:
        """The same as `classify`, with each text's tokens and what they did for a label.

        That label is `explain`, or else the text's best.
        """
        if offsets not in get_args(Offsets):
            raise ValueError(f"offsets must be 'codepoints' or 'utf16', not {offsets!r}")
        self.check_explaining(matrix, explain)
        results = []
        for part in _checked_slices(texts, top_k, min_score):
            windows = [
                self.aim(
                    own, explain, self.score("classify", own, 1) if needs_best(own, explain) else []
                )
                for own in self._split_texts(part)
            ]
            for text, scored in zip(
                part, self._score_texts("attention", windows, top_k), strict=True
            ):
                tokens = list(chain.from_iterable(self.weigh_tokens(text, scored, offsets)))
                result = self.decide(scored, top_k, min_score)
                results.append(self.explain(text, scored, result, tokens, matrix, explain))
        return results

    def _split_texts(self, texts: list[str]) -> list[list[Window]]:
        # Stage by stage, so that each stage's tables stay in the CPU's cache.
        words = list(map(self._tokenizer.words, texts))
        return list(map(self.split, map(self._vocabulary.look_up, words)))

    def _score_texts(self, job: Job, windows: list[list[Window]], top_k: int) -> list[list[Scored]]:
        return regroup(self.score(job, list(chain.from_iterable(windows)), top_k), windows)

    # The steps below are public so that the server can take turns between them.

    def encode(self, text: str) -> list[int]:
        return self._vocabulary.look_up(self._tokenizer.words(text))

    def split(self, ids: list[int]) -> list[Window]:
        """A text's windows; none if the model knows nothing in it."""
        return split_windows(ids, self._window) if self._vocabulary.knows_any(ids) else []

    def check_explaining(self, matrix: bool, explain: str | None) -> None:
        if matrix and not self.manifest.has_matrix:
            raise ValueError(
                "This model has no token-by-token matrix. Leave out 'matrix', or train at-doucnn."
            )
        if explain is not None and explain not in self._positions:
            raise ValueError(
                f"The model has no label {quoted(explain)}. Give 'explain' one of: "
                f"{listed(self.labels)}."
            )

    def aim(self, windows: list[Window], explain: str | None, scored: list[Scored]) -> list[Window]:
        """Make a text's windows explain one label. `scored` is needed where `needs_best` says."""
        if scored:
            explain = self.decide(scored, 1, 0).top[0].label
        if explain is None:
            return windows
        return [Aimed(window, self._positions[explain]) for window in windows]

    def score(self, job: Job, windows: list[Window], top_k: int) -> list[Scored]:
        """Run windows of any texts. Ranking them here costs far less than text by text."""
        logits, details = self.engine.run(job, windows)
        return list(
            zip(logits, *self._rank(logits, top_k), map(len, windows), details, strict=True)
        )

    def _rank(self, logits: Floats, top_k: int) -> tuple[list[list[str]], list[list[float]]]:
        negated = -logits
        best = self._label_array[negated.argsort()[:, :top_k]]
        negated.sort()
        odds = np.exp(negated[:, :1] - negated)
        return best.tolist(), (odds[:, :top_k] / np.add.reduce(odds, 1, keepdims=True)).tolist()

    def decide(self, scored: list[Scored], top_k: int, min_score: float) -> Result:
        """One text's result from its windows."""
        if len(scored) == 1:
            _, best, scores, _, _ = scored[0]
        elif scored:
            mean = np.array([logits for logits, *_ in scored]).mean(axis=0, dtype=np.float64)
            (best,), (scores,) = self._rank(mean[None].astype(np.float32), top_k)
        else:
            return Result(None, 0.0, "unknown_text", [])
        top = list(map(LabelScore, best[:top_k], scores))
        if scores[0] < min_score:
            return Result(None, scores[0], "low_score", top)
        return Result(best[0], scores[0], None, top)

    def weigh_tokens(
        self, text: str, scored: list[Scored], offsets: Offsets
    ) -> Iterator[list[Token]]:
        parts = [np.array(details[:2])[:, :length] for *_, length, details in scored]
        return weigh_tokens(text, parts, offsets, self._tokenizer, self._vocabulary)

    def explain(
        self,
        text: str,
        scored: list[Scored],
        result: Result,
        tokens: list[Token],
        matrix: bool,
        explain: str | None,
    ) -> AttentionResult:
        explains = explain or (result.top[0].label if result.top else None)
        explained = AttentionResult(
            **vars(result), method=self.manifest.method, explains=explains, tokens=tokens
        )
        if not matrix:
            return explained
        matrices = [details[2][:length, :length] for *_, length, details in scored]
        words = self._tokenizer.words(text) if scored else []
        id_counts = np.fromiter(map(self._vocabulary.count_ids, words), np.int64)
        return MatrixResult(**vars(explained), matrix=join_matrices(matrices, id_counts))

    def count_tokens(self, text: str) -> int:
        return len(self._tokenizer.words(text))


def needs_best(windows: list[Window], explain: str | None) -> bool:
    """Whether a text must be classified before it is explained, since its windows may disagree."""
    return explain is None and len(windows) > 1


def regroup(scored: list[Scored], windows: Iterable[list[Window]]) -> list[list[Scored]]:
    """Hand each owner of some windows its part of their joined outputs."""
    bounds = pairwise(accumulate(map(len, windows), initial=0))
    return [scored[start:end] for start, end in bounds]


def _checked_slices(texts: Iterable[str], top_k: int, min_score: float) -> Iterator[list[str]]:
    if top_k < 1 or not 0 <= min_score <= 1:
        raise ValueError("top_k must be at least 1, and min_score from 0 to 1")
    if isinstance(texts, str | bytes):
        raise TypeError("texts must be a list of strings; for one text, pass [text]")
    texts = list(texts)
    for position, text in enumerate(texts):
        if not isinstance(text, str):
            raise TypeError(f"texts[{position}] must be a string, not {type(text).__name__}")
    return slice_texts(texts, _SLICE_CHARACTERS)
