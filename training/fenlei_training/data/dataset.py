"""Checks the user's labelled rows, tokenizes them and splits them for training."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from fenlei.bundle import TokenizerSettings
from fenlei.classifier import Classifier
from fenlei.errors import DataError, SettingError, listed, quoted
from fenlei.tables.labelled import Labelled, report_skipped
from fenlei.tokenizer import Tokenizer
from fenlei.tokenizer.encoding import Lookup
from fenlei.tokenizer.fingerprints import fingerprint
from fenlei.tokenizer.vocabulary import has_letters
from fenlei_training.data.batches import Encoded
from fenlei_training.data.splitting import FEWEST_DEV_ROWS, Example, count_labels, hold_out
from fenlei_training.data.tasks import MultiLabel, Positions, Task
from fenlei_training.data.word_lists import built_in_stop_words, read_stop_words, read_user_words
from fenlei_training.settings import TextSettings

logger = logging.getLogger(__name__)

# From this many rows, in all and for each label, fine-tuning beats the names and the pool.
_ENOUGH_ROWS, _ENOUGH_ROWS_A_LABEL = 300, 50
_space_words = re.compile(r"_|(?<=[a-z]{2})(?=[A-Z][a-z])").sub


@dataclass(frozen=True)
class Resources:
    """What the user gives beside labelled rows."""

    vectors: Sequence[str] = ()
    corpus: Sequence[Path] = ()
    # Each is a file, or the list as an earlier model stores it.
    user_dict: Path | dict[str, int | None] | None = None
    stop_words: Path | list[str] | None = None
    teacher: Path | Classifier | None = None
    # The list of the labels' names, each with a description that may be empty.
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Dataset:
    source: Labelled
    tokenizer: Tokenizer
    train: list[Example]
    validation: list[Example]
    descriptions: Mapping[str, str] = field(default_factory=dict)
    # With few labels, `train` has the labels' names, and `validation` every labelled row.
    has_few_labels: bool = False
    unlabelled: list[list[str]] = field(default_factory=list)

    @cached_property
    def labels(self) -> list[str]:
        return sorted(count_labels(self.train))

    @cached_property
    def task(self) -> Task:
        kind = MultiLabel if self.source.is_multi else Task
        return kind(self.label_positions(self.train), len(self.labels))

    @cached_property
    def label_names(self) -> list[Example]:
        """Each label's name as a row. To an encoder, `lost_card` is a good example."""
        rows = (_name_row(each, self.descriptions, self.tokenizer) for each in self.labels)
        return list(filter(None, rows))

    def label_positions(self, rows: list[Example]) -> list[Positions]:
        position = {label: index for index, label in enumerate(self.labels)}
        return [tuple(position[each] for each in row.labels if each in position) for row in rows]

    def encode(self, rows: list[Example], vocabulary: Lookup) -> Encoded:
        return Encoded([vocabulary.look_up(row.words) for row in rows], self.label_positions(rows))


def prepare_dataset(
    data: Labelled, validation_data: Labelled | None, resources: Resources, settings: TextSettings
) -> Dataset:
    tokenizer = _make_tokenizer(resources, settings)
    train = _tokenize(data, tokenizer)
    if listed_labels := resources.labels:
        if len(train) < max(_ENOUGH_ROWS, _ENOUGH_ROWS_A_LABEL * len(listed_labels)):
            return _with_few_labels(Dataset(data, tokenizer, [], train, listed_labels))
        if data.unlabelled:
            logger.info("There are enough labelled rows to train on those alone")
        missing = sorted(listed_labels.keys() - count_labels(train).keys())
        train += _required_name_rows(missing, listed_labels, tokenizer)
    check_labels(count_labels(train), data)
    if validation_data:
        validation = _tokenize(validation_data, tokenizer)
    else:
        train, validation = hold_out(train)
    labels = count_labels(train).keys()
    if not validation:
        logger.warning(
            "Scores are not calibrated: a validation set needs %d rows, and a tenth of yours is "
            "fewer, so every row is trained on. Add rows, or give --dev",
            FEWEST_DEV_ROWS,
        )
    elif absent := sorted(labels - count_labels(validation).keys()):
        logger.warning("Labels %s cannot be measured: the validation set has none", listed(absent))
    if not data.is_multi:  # No epoch is better than another on a label that none can give.
        validation = [row for row in validation if row.labels[0] in labels]
    return Dataset(data, tokenizer, train, validation, resources.labels)


def _with_few_labels(dataset: Dataset) -> Dataset:
    tokenizer, descriptions = dataset.tokenizer, dataset.descriptions
    labelled = {fingerprint(row.words) for row in dataset.validation}
    texts = share_words(map(tokenizer.words, dataset.source.unlabelled))
    distinct = {fingerprint(words): words for words in texts if words}
    return replace(
        dataset,
        train=_required_name_rows(sorted(descriptions), descriptions, tokenizer),
        has_few_labels=True,
        unlabelled=[words for key, words in distinct.items() if key not in labelled],
    )


def _name_row(label: str, descriptions: Mapping[str, str], tokenizer: Tokenizer) -> Example | None:
    """Return the name and its description as a row, unless they have no word."""
    text = ": ".join(filter(None, (_space_words(" ", label), descriptions.get(label))))
    words = tokenizer.words(text)
    has_word = any(map(has_letters, set(words).difference(tokenizer.settings.stop_words)))
    return Example(text, words, (label,)) if has_word else None


def _required_name_rows(
    labels: list[str], descriptions: Mapping[str, str], tokenizer: Tokenizer
) -> list[Example]:
    rows = {label: _name_row(label, descriptions, tokenizer) for label in labels}
    if wordless := [label for label, row in rows.items() if not row]:
        raise DataError(
            f"The labels {listed(wordless)} have no word that says what they mean. Describe each "
            'in the list of labels, as in "3: wants the money back".'
        )
    return list(filter(None, rows.values()))


def _make_tokenizer(resources: Resources, settings: TextSettings) -> Tokenizer:
    if resources.user_dict and settings.segmenter not in ("rjieba", "jieba"):
        raise SettingError("--user-dict needs --segmenter rjieba or jieba.")
    user_words, stop_words = resources.user_dict or {}, resources.stop_words
    if isinstance(user_words, Path):
        user_words = read_user_words(user_words)
    if isinstance(stop_words, Path):
        stop_words = read_stop_words(stop_words)
    elif not stop_words:
        stop_words = built_in_stop_words() if settings.remove_stop_words else []
    return Tokenizer(
        TokenizerSettings(
            segmenter=settings.segmenter,
            user_words=user_words,
            stop_words=stop_words,
            spaced_numbers=True,
        )
    )


def share_words(texts: Iterable[list[str]]) -> Iterator[list[str]]:
    """Keep one string for each distinct word, not one for each use of it."""
    distinct: dict[str, str] = {}
    return (list(map(distinct.setdefault, words, words, strict=True)) for words in texts)


def _tokenize(data: Labelled, tokenizer: Tokenizer) -> list[Example]:
    examples, empty = [], []
    stop_words = frozenset(tokenizer.settings.stop_words)
    tokenized = share_words(map(tokenizer.words, data.texts))
    for text, words, labels, line in zip(
        data.texts, tokenized, data.label_sets, data.lines, strict=True
    ):
        if not stop_words.issuperset(words):
            examples.append(Example(text, words, labels))
        else:
            empty.append(line)
    report_skipped(empty, "no text but stop words" if stop_words else "no text")
    return examples


def check_labels(counts: Counter[str], data: Labelled) -> None:
    column = data.label_column
    if not counts:
        raise DataError("No row has any text. Check --text-column.")
    if len(counts) == 1:
        raise DataError(
            f"The only label is {listed(list(counts))}. A classifier needs at least two: "
            "add rows with another, or check --label-column."
        )
    if counts.total() > 50 and len(counts) > 0.9 * counts.total():
        raise DataError(
            f"Column {quoted(column)} has {len(counts):,} different values in {counts.total():,} "
            "rows, too many to be labels. Check --label-column."
        )
