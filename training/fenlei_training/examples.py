"""Checks labelled rows, tokenizes them and splits them for training."""

import logging
from collections import Counter

from fenlei.errors import DataError, listed, quoted
from fenlei.tables.labelled import Labelled, report_skipped
from fenlei.tokenizer import Tokenizer
from fenlei_training.splitting import FEWEST_DEV_ROWS, Example, hold_out

logger = logging.getLogger(__name__)


def prepare_examples(
    data: Labelled, dev_data: Labelled | None, tokenizer: Tokenizer
) -> tuple[list[Example], list[Example]]:
    """The training and dev rows."""
    examples = _tokenize(data, tokenizer)
    _check_labels(Counter(example.label for example in examples), data.label_column)
    train, dev = (examples, _tokenize(dev_data, tokenizer)) if dev_data else hold_out(examples)
    if not dev:
        logger.warning(
            "Accuracy cannot be measured: a tenth of the rows is under the %d that a dev split "
            "needs, so every row is trained on. Add rows, or give --dev or --test",
            FEWEST_DEV_ROWS,
        )
    elif absent := sorted({each.label for each in train} - {each.label for each in dev}):
        logger.warning("Labels %s cannot be measured: the dev split has none", listed(absent))
    return train, dev


def _tokenize(data: Labelled, tokenizer: Tokenizer) -> list[Example]:
    # One string for each distinct word, not for each use of it.
    distinct: dict[str, str] = {}
    examples, empty = [], []
    for text, label, line in zip(data.texts, data.labels, data.lines, strict=True):
        if words := tokenizer.words(text):
            examples.append(Example(text, list(map(distinct.setdefault, words, words)), label))
        else:
            empty.append(line)
    report_skipped(empty, "no text")
    return examples


def _check_labels(counts: Counter[str], column: str) -> None:
    if not counts:
        raise DataError("No row has any text. Name the text's column with --text-column.")
    if len(counts) == 1:
        raise DataError(
            f"Every row has the label {listed(list(counts))}. A classifier needs at least two: "
            "add rows with another, or check --label-column."
        )
    if counts.total() > 50 and len(counts) > 0.9 * counts.total():
        raise DataError(
            f"Column {quoted(column)} has {len(counts):,} different values in {counts.total():,} "
            "rows, too many to be labels. Name the label's column with --label-column."
        )
