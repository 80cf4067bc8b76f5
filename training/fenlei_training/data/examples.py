"""Checks labelled rows, tokenizes them and splits them for training."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator

from fenlei.errors import DataError, listed, quoted
from fenlei.tables.labelled import Labelled, report_skipped
from fenlei.tokenizer import Tokenizer
from fenlei_training.data.splitting import FEWEST_DEV_ROWS, Example, count_labels, hold_out

logger = logging.getLogger(__name__)


def prepare_examples(
    data: Labelled, dev_data: Labelled | None, tokenizer: Tokenizer
) -> tuple[list[Example], list[Example]]:
    """The training and dev rows."""
    examples = _tokenize(data, tokenizer)
    check_labels(count_labels(examples), data)
    train, dev = (examples, _tokenize(dev_data, tokenizer)) if dev_data else hold_out(examples)
    if not dev:
        logger.warning(
            "Accuracy cannot be measured: a tenth of the rows is under the %d that a dev split "
            "needs, so every row is trained on. Add rows, or give --dev or --test",
            FEWEST_DEV_ROWS,
        )
    elif absent := sorted(count_labels(train).keys() - count_labels(dev).keys()):
        logger.warning("Labels %s cannot be measured: the dev split has none", listed(absent))
    return train, dev


def label_names_as_rows(rows: list[Example], tokenizer: Tokenizer) -> list[Example]:
    """To a model that knows the language, a name such as `lost_card` is a good example."""
    names = {label: label.replace("_", " ") for label in sorted(count_labels(rows))}
    stop_words = frozenset(tokenizer.settings.stop_words)
    made = (Example(name, tokenizer.words(name), (label,)) for label, name in names.items())
    return [row for row in made if any(map(str.isalpha, set(row.words) - stop_words))]


def share_words(texts: Iterable[list[str]]) -> Iterator[list[str]]:
    """Keep one string for each distinct word, not one for each use of it."""
    distinct: dict[str, str] = {}
    return (list(map(distinct.setdefault, words, words)) for words in texts)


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
        raise DataError("No row has any text. Name the text's column with --text-column.")
    if len(counts) == 1:
        raise DataError(
            f"The only label is {listed(list(counts))}. A classifier needs at least two: "
            "add rows with another, or check --label-column."
        )
    if counts.total() > 50 and len(counts) > 0.9 * counts.total():
        raise DataError(
            f"Column {quoted(column)} has {len(counts):,} different values in {counts.total():,} "
            "rows, too many to be labels. Name the label's column with --label-column."
        )
