"""The one implementation behind Python, the command line and HTTP: texts in, results out."""

import os
from collections.abc import Iterable, Mapping
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np

from fenlei.arguments import naming_arguments
from fenlei.bundle import Cascade, Manifest, read_model
from fenlei.inference.cascade import combine, distrust, margins, with_stage
from fenlei.inference.decisions import Decider
from fenlei.inference.engine import Floats, Run
from fenlei.inference.explanation import explain
from fenlei.inference.options import Options
from fenlei.inference.stages import EarlyResults, LoadedStage, Pass, Steps, WordCounter
from fenlei.results import AttentionResult, Offsets, Result
from fenlei.saving import reserve_destination, write_model
from fenlei.tokenizer import Tokenizer
from fenlei.tokenizer.windows import slice_texts


class Classifier:
    """A loaded model. It may be called from several threads at once."""

    def __init__(
        self,
        folder: Path,
        manifest: Manifest,
        files: dict[str, bytes],
        device: str,
        threads: int | None,
    ) -> None:
        self.folder = Path(os.path.normpath(folder.absolute()))
        self.name = self.folder.name
        self.manifest = manifest
        # The folder may be replaced or deleted while the model is in use.
        self.files = files
        self.version = manifest.version
        self.labels = manifest.labels
        self.tokenizer = Tokenizer(manifest.tokenizer)
        self._decider = Decider(manifest)
        self._stages: list[LoadedStage] = []
        for at, stage in enumerate(manifest.stages):
            loaded = LoadedStage(
                at, stage, self.tokenizer, folder, files, self.labels, device, threads
            )
            self._stages.append(loaded)
            device = loaded.engine.device
        self.engines = [each.engine for each in self._stages]
        self.device = self.engines[0].device
        self.vocabulary = self._stages[0].encoder.vocabulary
        self.has_transformer = manifest.stages[-1].has_subwords

    @classmethod
    @naming_arguments()
    def load(
        cls, folder: str | os.PathLike[str], device: str = "auto", threads: int | None = None
    ) -> Self:
        return cls(Path(folder), *read_model(Path(folder)), device, threads)

    @naming_arguments()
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
        return self._stages[0].encoder.encode(text)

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
        self, texts: list[str], options: Options, count_words: WordCounter | None = None
    ) -> Steps[list[Result]]:
        """Tokenize, run, decide and explain, in steps between which a server can do other work."""
        first = yield from self._stages[0].read(texts, options, count_words)
        if cascade := self.manifest.cascade:
            return (yield from self._cascade(texts, options, first, cascade))
        return (yield from self._finish(first.outputs.logits, first.counts, options, [first]))

    def _finish(
        self,
        logits: Floats,
        counts: list[int],
        options: Options,
        passes: list[Pass],
        shares: Floats | None = None,
    ) -> Steps[list[Result]]:
        decider, thresholds = self._decider, dict(options.thresholds)
        results = decider.decide(logits, counts, options.top_k, options.min_score, thresholds)
        if options.job == "classify":
            return results
        return (yield from explain(results, passes, shares, options, self.manifest.method, decider))

    def _cascade(
        self, texts: list[str], options: Options, first: Pass, cascade: Cascade
    ) -> Steps[list[Result]]:
        results: list[Any] = [None] * len(texts)
        known = [row for row, count in enumerate(first.counts) if count]
        distrusted = np.zeros(len(texts), np.float32)
        distrusted[known] = distrust(cascade.reversals, [first.ids[row] for row in known])
        sent = [row for row in known if len(texts[row]) <= cascade.max_characters]
        if cascade.min_margin is not None:
            logits = self._decider.join(first.outputs.logits, first.counts)
            margin = margins(logits, distrusted[known], self._decider.is_multi)
            sent = sorted(set(compress(known, margin < cascade.min_margin)).intersection(sent))

        def answer_alone(rows: list[int]) -> Steps[None]:
            own = first if len(rows) == len(texts) else first.take(rows)
            found = yield from self._finish(own.outputs.logits, own.counts, options, [own])
            for row, result in zip(rows, found, strict=True):
                results[row] = with_stage(result, "blend")

        yield from answer_alone(sorted({*range(len(texts))}.difference(sent)))
        if not sent:
            return results
        yield EarlyResults(results.copy())
        second = yield from self._stages[1].read([texts[row] for row in sent], options)
        if 0 in second.counts:  # The encoder knows nothing in these texts.
            yield from answer_alone(
                [row for row, n in zip(sent, second.counts, strict=True) if not n]
            )
            sent = list(compress(sent, second.counts))
            second = second.take(np.flatnonzero(second.counts).tolist())
        passes = [first.take(sent), second]
        one, other = (self._decider.join(each.outputs.logits, each.counts) for each in passes)
        logits, shares = combine(one, other, distrusted[sent], cascade.weights, cascade.bias)
        found = yield from self._finish(logits, [1] * len(sent), options, passes, shares)
        for row, result in zip(sent, found, strict=True):
            results[row] = with_stage(result, "transformer")
        return results


def as_rows[T](column: Iterable[T], name: str) -> list[T]:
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
    rows = texts if type(texts) is list else as_rows(texts, "texts")
    for text in rows:
        if not isinstance(text, str):
            position = next(at for at, each in enumerate(rows) if each is text)
            raise TypeError(f"texts[{position}] must be a string, not {type(text).__name__}")
    return rows
