"""Texts in, results out: the one implementation behind Python, the command line and HTTP."""

import os
from collections.abc import Callable, Generator, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

from fenlei.bundle import Manifest, parse_words, read_model
from fenlei.errors import ModelError, quoted
from fenlei.inference.decisions import Decider
from fenlei.inference.engine import Engine, Outputs, Run, Window, start_engine
from fenlei.inference.explanation import (
    explained,
    join_matrices,
    weigh_tokens,
)
from fenlei.inference.options import Options
from fenlei.results import AttentionResult, Offsets, Result, Token
from fenlei.saving import reserve_destination, write_model
from fenlei.tokenizer import Tokenizer
from fenlei.tokenizer.encoding import Located, TextEncoder
from fenlei.tokenizer.vocabulary import Vocabulary
from fenlei.tokenizer.windows import slice_texts

_T = TypeVar("_T")


class EarlyResults(NamedTuple):
    """One item for each text: its final result, or None if it needs another engine."""

    results: list[Result | None]


# Work as a generator. At a Run, send it that engine's outputs. At None, other work may go first.
Steps: TypeAlias = Generator[Run | EarlyResults | None, Any, _T]
# Is told how many of the words that were read are known, and how many are not.
WordCounter = Callable[[int, int], None]


class Classifier:
    """A loaded model. It may be called from several threads at once."""

    def __init__(
        self,
        folder: Path,
        manifest: Manifest,
        files: dict[str, bytes],
        words: list[str],
        engine: Engine,
    ) -> None:
        self.folder = Path(os.path.normpath(folder.absolute()))
        self.name = self.folder.name
        self.manifest = manifest
        # The folder may be replaced or deleted while the model is in use.
        self.files = files
        self.version = manifest.version
        self.labels = manifest.labels
        self.device = engine.device
        self.engines = [engine]
        self.max_request_characters: int | None = None  # A slow model lowers a server's limit.
        self.tokenizer = Tokenizer(manifest.tokenizer)
        self._decider = Decider(manifest)
        self.vocabulary = Vocabulary(
            words, manifest.tokenizer.stop_words, manifest.buckets, manifest.standalone
        )
        self._encoder = TextEncoder(self.tokenizer, self.vocabulary, manifest.window)

    @classmethod
    def load(
        cls, folder: str | os.PathLike[str], device: str = "auto", threads: int | None = None
    ) -> Self:
        folder = Path(folder)
        manifest, files = read_model(folder)
        words = parse_words(files[manifest.vocabulary], folder)
        engine = start_engine(folder, manifest, len(words), device, threads)
        model = cls(folder, manifest, files, words, engine)
        if any(model.encode(probe.text) != probe.ids for probe in manifest.probes):
            raise ModelError(
                f"The model in {quoted(folder)} was trained with a tokenizer that splits texts "
                "differently. Reinstall fenlei, which pins rjieba, jieba and OpenCC."
            )
        return model

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Copy the model into a folder that `load` and `fenlei serve` can take."""
        with reserve_destination(Path(folder), overwrite):
            write_model(Path(folder), self.manifest, self.files)

    def classify(
        self,
        texts: Iterable[str],
        top_k: int = 3,
        min_score: float = 0,
        thresholds: Mapping[str, float] | None = None,
    ) -> list[Result]:
        """One result a text, in the same order. `thresholds` replace those of the model."""
        own = tuple(thresholds.items()) if thresholds else ()
        return self._answer(texts, Options("classify", top_k, min_score, own))

    def attention(
        self,
        texts: Iterable[str],
        top_k: int = 3,
        min_score: float = 0,
        thresholds: Mapping[str, float] | None = None,
        *,
        explain: str | None = None,
        offsets: Offsets = "codepoints",
        matrix: bool = False,
    ) -> list[AttentionResult]:
        """The same as `classify`, with each text's tokens and what they did for a label.

        That label is `explain`, or else the one that the text gets.
        """
        own = tuple(thresholds.items()) if thresholds else ()
        options = Options("attention", top_k, min_score, own, explain, offsets, matrix)
        return self._answer(texts, options)

    def encode(self, text: str) -> list[int]:
        return self._encoder.encode(text)

    def _answer(self, texts: Iterable[str], options: Options) -> list[Any]:
        options.check(self.manifest)
        results = []
        # In slices, so that only the results grow with the input.
        for part in slice_texts(_as_texts(texts), self.engines[0].slice_characters):
            steps, outputs = self.steps(part, options), None
            try:
                while True:
                    step = steps.send(outputs)
                    outputs = self.engines[step.engine].run(step) if isinstance(step, Run) else None
            except StopIteration as end:
                results += end.value
        return results

    def steps(
        self,
        texts: list[str],
        options: Options,
        count_words: WordCounter | None = None,
    ) -> Steps[list[Result]]:
        """The work behind an answer, in steps between which a server can do other things."""
        if options.job == "classify":
            ids = yield from self._encoder.encode_all(texts)
        else:
            ids, located = yield from self._locate(texts, options.offsets)
        if count_words:
            count_words(*self.vocabulary.count_words(ids))
        windows, counts = self._encoder.split(ids)
        target = self._decider.positions[options.explain] if options.explain else -1
        outputs: Outputs = yield Run(options.job, windows, [target] * len(windows))
        results = self._decider.decide(
            outputs.logits, counts, options.top_k, options.min_score, dict(options.thresholds)
        )
        if options.job == "classify":
            return results
        labels = [
            options.explain or each.label or (each.top[0].label if each.top else None)
            for each in results
        ]
        if not options.explain:
            yield from self._rerun_for_labels(outputs, windows, counts, labels)
        return (yield from self._explain(results, labels, located, outputs, counts, options.matrix))

    def _locate(
        self, texts: list[str], offsets: Offsets
    ) -> Steps[tuple[list[list[int]], list[list[Located]]]]:
        ids: list[list[int]] = [[] for _ in texts]
        located: list[list[Located]] = [[] for _ in texts]
        for text, own_ids, pieces in zip(texts, ids, located, strict=True):
            for piece in self._encoder.locate(text, offsets):
                own_ids += piece.ids
                pieces.append(piece)
                yield None
        return ids, located

    def _rerun_for_labels(
        self, outputs: Outputs, windows: list[Window], counts: list[int], labels: list[str | None]
    ) -> Steps[None]:
        """A window explains its own best label. Run again those whose text got another."""
        positions, best = self._decider.positions, outputs.logits.argmax(1).tolist()
        targets = [
            positions[label]
            for label, count in zip(labels, counts, strict=True)
            if label is not None
            for _ in range(count)
        ]
        if targets != best:
            missed = [at for at, target in enumerate(targets) if target != best[at]]
            again = yield Run(
                "attention", [windows[at] for at in missed], [targets[at] for at in missed]
            )
            for at, details in zip(missed, again.details, strict=True):
                outputs.details[at] = details

    def _explain(
        self,
        results: list[Result],
        labels: list[str | None],
        located: list[list[Located]],
        outputs: Outputs,
        counts: list[int],
        with_matrix: bool,
    ) -> Steps[list[Result]]:
        answers: list[Result] = []
        end, method, is_multi = 0, self.manifest.method, self._decider.is_multi
        for result, label, pieces, count in zip(results, labels, located, counts, strict=True):
            details, end = outputs.details[end : end + count], end + count
            tokens: list[Token] = []
            for some in weigh_tokens(pieces, details, is_multi) if count else ():
                tokens += some
                yield None
            matrix = join_matrices(pieces, details) if with_matrix else None
            answers.append(explained(result, method, label, tokens, matrix))
        return answers


def as_rows(column: Iterable[_T], name: str) -> list[_T]:
    """Refuse a string, a table or a mapping: iterating gives its letters or its column names."""
    if isinstance(column, str | bytes):
        raise TypeError(f"{name} must be a list with one item for each row; for one, pass [item]")
    if isinstance(column, Mapping) or hasattr(type(column), "columns"):
        raise TypeError(
            f"{name} must be a list or one column, not a {type(column).__name__}; "
            f'pass a column, such as table["{name.removesuffix("s")}"]'
        )
    return list(column)


def _as_texts(texts: Iterable[str]) -> list[str]:
    texts = as_rows(texts, "texts")
    if set(map(type, texts)) != {str}:
        for position, text in enumerate(texts):
            if not isinstance(text, str):
                raise TypeError(f"texts[{position}] must be a string, not {type(text).__name__}")
    return texts
