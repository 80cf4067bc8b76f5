"""Turns the user's rows, corpus, word lists and vectors into what a network is trained on."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fenlei.bundle import TokenizerSettings
from fenlei.errors import DataError, SettingError, quoted
from fenlei.inference.engine import Floats
from fenlei.tables.columns import Columns
from fenlei.tables.files import read_lines
from fenlei.tables.labelled import Labelled, join_text
from fenlei.tables.reading import open_table
from fenlei.tokenizer import Tokenizer
from fenlei.tokenizer.vocabulary import RESERVED, Vocabulary, is_bucket, is_piece
from fenlei_training.data.batches import Encoded
from fenlei_training.data.examples import label_names_as_rows, prepare_examples, share_words
from fenlei_training.data.privacy import protect_vocabulary
from fenlei_training.data.splitting import Example, count_labels
from fenlei_training.data.tasks import MultiLabel, Task
from fenlei_training.data.vocabulary import build_vocabulary, count_words
from fenlei_training.data.word_lists import built_in_stop_words, read_stop_words, read_user_words
from fenlei_training.embeddings.pretrained.encoder import Encoder
from fenlei_training.embeddings.pretrained.words import common_words, word_vectors
from fenlei_training.embeddings.vectors import Source, build_tables, choose_sources
from fenlei_training.embeddings.vectors.files import read_vectors
from fenlei_training.layers.word_table import WordTable
from fenlei_training.settings import Settings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Knowledge:
    """What the user gives beside labelled rows."""

    vectors: Sequence[str] = ()
    corpus: Sequence[Path] = ()
    user_dict: Path | None = None
    stop_words: Path | None = None


@dataclass
class Inputs:
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    labels: list[str]
    tables: list[WordTable]
    vector_names: list[str]
    train: Encoded
    dev: Encoded
    # Each label's name as a row, where an encoder knows what names mean.
    names: Encoded
    task: Task
    train_rows: list[Example]
    dev_rows: list[Example]


def prepare_inputs(
    data: Labelled,
    dev: Labelled | None,
    knowledge: Knowledge,
    settings: Settings,
    seed: int,
    encoder: Encoder | None = None,
) -> Inputs:
    given = list(knowledge.vectors)
    if encoder and knowledge.corpus and not {"skip-gram", "cbow"}.intersection(given):
        given.append("skip-gram")
    sources = choose_sources(given, settings) if given or not encoder else []
    if knowledge.corpus and not {"skip-gram", "cbow"}.intersection(sources):
        raise SettingError(
            "--corpus is for learning vectors. Add --vectors skip-gram, or leave it out."
        )
    tokenizer = _make_tokenizer(knowledge, settings)
    train_rows, dev_rows = prepare_examples(data, dev, tokenizer)
    name_rows = label_names_as_rows(train_rows, tokenizer) if encoder else []
    texts = (text for path in knowledge.corpus for text in _read_corpus(path, data.text_columns))
    corpus = list(share_words(map(tokenizer.words, texts)))
    counts = count_words(row.words for row in train_rows + name_rows)
    files = {
        path: read_vectors(path, counts, settings.max_words)
        for path in sources
        if isinstance(path, Path)
    }
    for path, found in files.items():
        share = sum(count for word, count in counts.items() if word in found) / counts.total()
        logger.info(f"{quoted(path)} has vectors for {share:.0%} of the training texts' tokens")
    common = common_words(encoder, counts) if encoder else []
    lists = [common, *files.values()]
    stop_words = tokenizer.settings.stop_words
    vocabulary = build_vocabulary(counts, count_words(corpus), lists, stop_words, settings)
    # Rows that we hold out may be trained on in the end. A user's validation file never is.
    trained_on = train_rows + dev_rows * (dev is None and settings.trains_on_held_out)
    public = [*lists, tokenizer.settings.user_words, *(row.words for row in name_rows)]
    if encoder:
        public.append(encoder.public_words())
    labelled = [row.words for row in trained_on]
    vocabulary = protect_vocabulary(vocabulary, labelled, corpus, public, settings.max_words)
    given_vectors: dict[Source, Mapping[str, Floats]] = dict(files.items())
    if encoder:
        words = [w for w in vocabulary.words[len(RESERVED) :] if not (is_piece(w) or is_bucket(w))]
        given_vectors["encoder"] = word_vectors(encoder, common, words, settings.vector_width)
        sources = ["encoder", *sources]
    labels = sorted(count_labels(train_rows))
    train = _encode(train_rows, vocabulary, labels)
    if not data.is_multi:  # No epoch is better than another on a label that none can give.
        dev_rows = [row for row in dev_rows if row.labels[0] in labels]
    unlabelled = train.texts + list(map(vocabulary.look_up, corpus))
    return Inputs(
        tokenizer,
        vocabulary,
        labels,
        build_tables(sources, given_vectors, unlabelled, vocabulary, settings, seed),
        [source.name if isinstance(source, Path) else source for source in sources],
        train,
        _encode(dev_rows, vocabulary, labels),
        _encode(name_rows, vocabulary, labels),
        (MultiLabel if data.is_multi else Task)(train.labels, len(labels)),
        train_rows,
        dev_rows,
    )


def _make_tokenizer(knowledge: Knowledge, settings: Settings) -> Tokenizer:
    if knowledge.user_dict and settings.segmenter not in ("rjieba", "jieba"):
        raise SettingError("--user-dict needs --segmenter rjieba or jieba.")
    user_words = read_user_words(knowledge.user_dict) if knowledge.user_dict else {}
    stop_words = built_in_stop_words() if settings.remove_stop_words else []
    if knowledge.stop_words:
        stop_words = read_stop_words(knowledge.stop_words)
    return Tokenizer(
        TokenizerSettings(
            segmenter=settings.segmenter,
            user_words=user_words,
            stop_words=stop_words,
            spaced_numbers=True,
        )
    )


def _read_corpus(path: Path, text_columns: list[str]) -> list[str]:
    """A table's texts, or any other file's lines."""
    if {".csv", ".tsv", ".xlsx", ".xls", ".jsonl", ".parquet"}.intersection(
        suffix.lower() for suffix in path.suffixes
    ):
        columns = Columns(remembered_text=text_columns)
        with open_table(path, columns) as table:
            text_at = columns.find_text(table.header, table.where)
            texts = [join_text(cells, text_at) for _, cells in table.rows]
    else:
        texts = read_lines(path)
    if not any(map(str.strip, texts)):
        raise DataError(f"{quoted(path)} has no text. Write one on each line.")
    return texts


def _encode(rows: list[Example], vocabulary: Vocabulary, labels: list[str]) -> Encoded:
    position = {label: index for index, label in enumerate(labels)}
    return Encoded(
        [vocabulary.look_up(row.words) for row in rows],
        [tuple(position[label] for label in row.labels if label in position) for row in rows],
    )
