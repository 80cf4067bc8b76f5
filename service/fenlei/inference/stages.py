"""Loads one of a model's networks with its vocabulary, and takes texts through it."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from fenlei.bundle import Stage, parse_words
from fenlei.errors import ModelError, quoted
from fenlei.inference.engine import Outputs, Run, Window, start_engine
from fenlei.inference.options import Options
from fenlei.results import Result
from fenlei.tokenizer import Tokenizer
from fenlei.tokenizer.encoding import Located, Lookup, TextEncoder
from fenlei.tokenizer.subwords import SubwordVocabulary
from fenlei.tokenizer.vocabulary import Vocabulary


class EarlyResults(NamedTuple):
    """One item for each text: its final result, or None if it needs another engine."""

    results: list[Result | None]


# Work as a generator. At a Run, send it that engine's outputs. At None, other work may go first.
type Steps[T] = Generator[Run | EarlyResults | None, Any, T]
# Is told how many of the words that were read are known, and how many are not.
WordCounter = Callable[[int, int], None]


@dataclass(slots=True)
class Pass:
    """What one network made of some texts."""

    engine: int
    ids: list[list[int]]
    # Each text's tokens, if they are to be explained.
    located: list[list[Located]]
    windows: list[Window]
    # How many windows each text has. An unknown text has none.
    counts: list[int]
    outputs: Outputs

    def take(self, rows: list[int]) -> Pass:
        starts = [0, *accumulate(self.counts)]
        kept = [at for row in rows for at in range(starts[row], starts[row + 1])]
        logits, details = self.outputs
        return Pass(
            self.engine,
            [self.ids[row] for row in rows],
            self.located and [self.located[row] for row in rows],
            [self.windows[at] for at in kept],
            [self.counts[row] for row in rows],
            Outputs(logits[kept], details and [details[at] for at in kept]),
        )


class LoadedStage:
    def __init__(
        self,
        position: int,
        stage: Stage,
        tokenizer: Tokenizer,
        folder: Path,
        files: dict[str, bytes],
        labels: list[str],
        device: str,
        threads: int | None,
    ) -> None:
        vocabulary = _load_vocabulary(stage, files[stage.vocabulary], folder)
        self.encoder = TextEncoder(tokenizer, vocabulary, stage.window)
        if any(self.encoder.encode(probe.text) != probe.ids for probe in stage.probes):
            raise ModelError(
                f"The model in {quoted(folder)} was trained with a tokenizer that splits texts "
                "differently. Reinstall fenlei, which pins rjieba, jieba and OpenCC."
            )
        self.engine = start_engine(folder, stage, len(vocabulary), len(labels), device, threads)
        self._position = position
        self._labels = labels

    def read(
        self, texts: list[str], options: Options, count_words: WordCounter | None = None
    ) -> Steps[Pass]:
        located: list[list[Located]] = []
        if options.job == "classify":
            ids = yield from self.encoder.encode_all(texts)
        else:
            for text in texts:
                located.append([])
                for piece in self.encoder.locate(text, options.offsets):
                    located[-1].append(piece)
                    yield None
            ids = [[each for piece in pieces for each in piece.ids] for pieces in located]
        if count_words:
            count_words(*self.encoder.vocabulary.count_words(ids))
        windows, counts = self.encoder.split(ids)
        target = self._labels.index(options.explain) if options.explain else -1
        outputs = yield Run(options.job, windows, [target] * len(windows), self._position)
        return Pass(self._position, ids, located, windows, counts, outputs)


def _load_vocabulary(stage: Stage, content: bytes, folder: Path) -> Lookup:
    stop_words = stage.tokenizer.stop_words
    if not stage.has_subwords:
        return Vocabulary(parse_words(content, folder), stop_words, stage.buckets, stage.standalone)
    try:
        return SubwordVocabulary(content.decode(), stop_words, stage.standalone)
    except Exception as error:  # The library raises nothing narrower.
        raise ModelError(
            f"The tokenizer in {quoted(folder)} cannot be read: {quoted(error, 200)}. "
            "Copy the model again, or upgrade fenlei."
        ) from error
