"""Texts in, results out: the one implementation behind Python, the command line and HTTP."""

import os
from collections.abc import Callable, Generator, Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, Self, TypeAlias, TypeVar

from fenlei.bundle import Manifest, parse_words, read_model
from fenlei.errors import ModelError, quoted
from fenlei.inference.decisions import Decider
from fenlei.inference.engine import Engine, Outputs, Run, Window, start_engine
from fenlei.inference.explanation import (
    Located,
    explained,
    join_matrices,
    locate_tokens,
    weigh_tokens,
)
from fenlei.inference.options import Options
from fenlei.results import AttentionResult, Offsets, Result, Token
from fenlei.saving import reserve_destination, write_model
from fenlei.tokenizer import PIECE_CHARACTERS, Tokenizer, cut_pieces
from fenlei.tokenizer.vocabulary import Vocabulary
from fenlei.tokenizer.windows import slice_texts, split_windows

_T = TypeVar("_T")
# Work that stops at a Run, to be sent the engine's outputs, and at None, where others may pass.
Steps: TypeAlias = Generator[Run | None, Any, _T]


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
        self.engine = engine
        self.tokenizer = Tokenizer(manifest.tokenizer)
        self._window = manifest.window
        self._decider = Decider(manifest)
        self.vocabulary = Vocabulary(
            words, manifest.tokenizer.stop_words, manifest.buckets, manifest.standalone
        )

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
        return self.vocabulary.look_up(self.tokenizer.words(text))

    def _answer(self, texts: Iterable[str], options: Options) -> list[Any]:
        options.check(self.manifest)
        results = []
        # In slices, so that only the results grow with the input.
        for part in slice_texts(_as_texts(texts), self.engine.slice_characters):
            steps, outputs = self.steps(part, options), None
            try:
                while True:
                    run = steps.send(outputs)
                    outputs = run and self.engine.run(run)
            except StopIteration as end:
                results += end.value
        return results

    def steps(
        self,
        texts: list[str],
        options: Options,
        note_ids: Callable[[list[list[int]]], None] | None = None,
    ) -> Steps[list[Result]]:
        """The work behind an answer, in steps between which a server can do other things."""
        if options.job == "classify":
            ids = yield from self._encode(texts)
        else:
            ids, located = yield from self._locate(texts, options.offsets)
        if note_ids:
            note_ids(ids)
        windows, counts = self._split(ids)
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

    def _encode(self, texts: list[str]) -> Steps[list[list[int]]]:
        ids: list[list[int]] = []
        for part in slice_texts(texts, PIECE_CHARACTERS):
            if ids:
                yield None
            if len(part[0]) > PIECE_CHARACTERS:
                ids.append([])
                for piece in cut_pieces(part[0]):
                    ids[-1] += self.encode(piece)
                    yield None
            else:  # Stage by stage, so that each stage's tables stay in the CPU's cache.
                ids += map(self.vocabulary.look_up, list(map(self.tokenizer.words, part)))
        return ids

    def _locate(
        self, texts: list[str], offsets: Offsets
    ) -> Steps[tuple[list[list[int]], list[list[Located]]]]:
        ids: list[list[int]] = [[] for _ in texts]
        located: list[list[Located]] = [[] for _ in texts]
        for text, own_ids, pieces in zip(texts, ids, located, strict=True):
            for piece in locate_tokens(text, offsets, self.tokenizer, self.vocabulary):
                own_ids += piece.ids
                pieces.append(piece)
                yield None
        return ids, located

    def _split(self, ids: list[list[int]]) -> tuple[list[Window], list[int]]:
        """All windows, and how many each text has: none if the model knows nothing in it."""
        known = list(map(self.vocabulary.knows_any, ids))
        if all(known) and max(map(len, ids), default=0) <= self._window:
            return ids, [1] * len(ids)
        split = [
            split_windows(own, self._window) if is_known else []
            for own, is_known in zip(ids, known, strict=True)
        ]
        return list(chain.from_iterable(split)), list(map(len, split))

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
