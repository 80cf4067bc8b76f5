"""Distillation: a teacher gives soft labels to texts, and a student learns from them."""

import logging
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from operator import not_
from pathlib import Path
from typing import cast

from fenlei.classifier import Classifier
from fenlei.errors import DataError, SettingError, listed
from fenlei.evaluation.metrics import were_trained_on
from fenlei.progress import track
from fenlei.tables.labelled import Labelled
from fenlei.tokenizer.encoding import Lookup
from fenlei.tokenizer.fingerprints import fingerprint
from fenlei_training.data.batches import Encoded
from fenlei_training.data.corpus import read_corpus
from fenlei_training.data.dataset import Dataset, share_words
from fenlei_training.data.perturbing import Words, make_copies
from fenlei_training.data.splitting import hold_out
from fenlei_training.data.tasks import SoftLabel

logger = logging.getLogger(__name__)

# Gives each text's soft label, which is empty if the teacher cannot read the text.
Labeller = Callable[[list[str]], list[SoftLabel]]

# The copies have this many times the training texts' tokens, within a limit.
_COPY_FACTOR, _MOST_COPY_TOKENS = 8, 800_000
_SHARE_AN_EPOCH = 1 / 3
_SURE = 0.7
_TOP_LABELS = 16
_TEXTS_A_CALL = 256


@dataclass
class Teacher:
    """Labels nothing until a student first asks, so that wrong options show before that work."""

    name: str
    label: Labeller
    dataset: Dataset
    # The texts to label beside the copies.
    texts: list[str]
    copy_tokens: int
    # Words that the teacher knows. Copies bring them to a student whose rows lack them.
    known_words: Sequence[str]
    seed: int

    def encode(self, vocabulary: Lookup) -> Encoded:
        """Return the soft-labelled rows. The vocabulary is finished, so they add no word to it."""
        rows = ((vocabulary.look_up(words), label) for words, label in self._rows)
        kept = [(ids, label) for ids, label in rows if vocabulary.knows_any(ids)]
        return Encoded([ids for ids, _ in kept], [label for _, label in kept])

    @cached_property
    def _rows(self) -> list[tuple[Words, SoftLabel]]:
        dataset, chooser = self.dataset, random.Random(self.seed)
        held_out = {fingerprint(row.words) for row in dataset.validation}
        sources = [row.text for row in dataset.train if fingerprint(row.words) not in held_out]
        known = list(filter(str.isalpha, self.known_words))[: self.copy_tokens // 10]
        copies = make_copies(sources, dataset.tokenizer, known, self.copy_tokens, chooser)
        texts = list(dict.fromkeys(self.texts + copies + known))
        words = list(share_words(map(dataset.tokenizer.words, texts)))
        is_kept = [fingerprint(own) not in held_out for own in words]
        texts, labels = list(compress(texts, is_kept)), []
        for start in track(range(0, len(texts), _TEXTS_A_CALL), "The teacher is labelling texts"):
            labels += self.label(texts[start : start + _TEXTS_A_CALL])
        return [row for row in zip(compress(words, is_kept), labels, strict=True) if row[1]]


def join_taught(
    rows: Encoded, taught: Encoded, shuffler: random.Random, share: float = 1
) -> Encoded:
    """Add one epoch's sample of the teacher's rows, or this share of it."""
    count = min(
        len(taught.texts), max(len(rows.texts), int(share * _SHARE_AN_EPOCH * len(taught.texts)))
    )
    return rows.joined(taught.take(shuffler.sample(range(len(taught.texts)), count)))


def as_hard_labels(taught: Encoded, is_multi: bool) -> Encoded:
    """Keep the labels that the teacher favours, for a classifier that takes no soft labels."""
    labels = [
        tuple(at for at, score in own.items() if score > (0.5 if is_multi else _SURE))
        for own in cast(list[SoftLabel], taught.labels)
    ]
    return Encoded(taught.texts, list(labels)).take(
        [at for at, own in enumerate(labels) if own or is_multi]
    )


def open_teacher(
    model: Path | Classifier, data: Labelled, device: str, threads: int | None
) -> Classifier:
    if not isinstance(model, Classifier):
        model = Classifier.load(model, "cpu" if device == "cpu" else "auto", threads)
    theirs, ours = set(model.labels), set(data.label_names)
    if theirs != ours:
        sides = {"Only the teacher has": theirs - ours, "Only the data has": ours - theirs}
        differences = (f"{side} {listed(sorted(own))}." for side, own in sides.items() if own)
        raise SettingError(
            f"The teacher has other labels. {' '.join(differences)} "
            "Give --teacher a model that was trained on the same labels."
        )
    if (model.manifest.task == "multi-label") != data.is_multi:
        raise SettingError(
            f"The teacher is a {model.manifest.task} model, and the data is not. "
            "Give --teacher a model that was trained on rows like these."
        )
    return model


def validate_on_unseen(dataset: Dataset, model: Classifier, is_held_out: bool) -> Dataset:
    """A student repeats answers that its teacher learned by heart, which would flatter it."""
    if is_held_out:
        return _hold_out_unseen(dataset, model)
    seen = were_trained_on([row.text for row in dataset.validation], model)
    if all(seen):
        raise DataError(
            "The teacher was trained on every row of --dev, so the student's scores cannot be "
            "calibrated. Give --dev rows that the teacher never saw."
        )
    if any(seen):
        logger.warning(f"Leaving out {sum(seen):,} validation rows that the teacher was trained on")
    return replace(dataset, validation=list(compress(dataset.validation, map(not_, seen))))


def _hold_out_unseen(dataset: Dataset, model: Classifier) -> Dataset:
    rows = dataset.train + dataset.validation
    unseen = [not each for each in were_trained_on([row.text for row in rows], model)]
    train, validation = hold_out(rows, unseen)
    if not validation and (dataset.validation or not any(unseen)):
        raise DataError(
            f"The teacher was trained on {unseen.count(False):,} of the {len(rows):,} rows, which "
            "leaves too few to calibrate the student's scores on. Give --dev a file of labelled "
            "rows that the teacher never saw."
        )
    return replace(dataset, train=train, validation=validation)


def make_teacher(model: Classifier, dataset: Dataset, corpus: Sequence[Path], seed: int) -> Teacher:
    texts = [row.text for row in dataset.train] + read_corpus(corpus, dataset.source.text_columns)
    tokens = sum(len(row.words) for row in dataset.train)
    copy_tokens = min(_COPY_FACTOR * tokens, _MOST_COPY_TOKENS)
    label = partial(_soft_labels, model, {name: at for at, name in enumerate(dataset.labels)})
    name = f"{model.manifest.architecture} {model.version}"
    return Teacher(name, label, dataset, texts, copy_tokens, model.vocabulary.words, seed)


def _soft_labels(model: Classifier, positions: dict[str, int], texts: list[str]) -> list[SoftLabel]:
    return [
        {positions[each.label]: each.score for each in result.top if each.label in positions}
        for result in model.classify(texts, _TOP_LABELS)
    ]
