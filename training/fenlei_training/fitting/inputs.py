"""Builds a word network's vocabulary and word tables, and encodes the rows for it."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from fenlei.errors import SettingError, quoted
from fenlei.inference.engine import Floats
from fenlei.tokenizer.vocabulary import RESERVED, Vocabulary, is_bucket, is_piece
from fenlei_training.data.batches import Encoded
from fenlei_training.data.corpus import read_corpus
from fenlei_training.data.dataset import share_words
from fenlei_training.data.privacy import protect_vocabulary
from fenlei_training.data.vocabulary import build_vocabulary, count_words
from fenlei_training.embeddings.pretrained.defaults import default_encoder
from fenlei_training.embeddings.pretrained.encoder import Encoder
from fenlei_training.embeddings.pretrained.fetching import EncoderFiles, fetch_encoder
from fenlei_training.embeddings.pretrained.words import common_words, word_vectors
from fenlei_training.embeddings.vectors import Source, build_tables, choose_sources
from fenlei_training.embeddings.vectors.files import read_vectors
from fenlei_training.fitting.job import Job
from fenlei_training.layers.word_table import WordTable
from fenlei_training.settings import Settings

logger = logging.getLogger(__name__)


@dataclass
class Inputs:
    vocabulary: Vocabulary
    tables: list[WordTable]
    vector_names: list[str]
    train: Encoded
    validation: Encoded
    # Each label's name as a row, if there is an encoder to know what names mean.
    names: Encoded
    # The rows that a teacher has labelled, if there is one.
    taught: Encoded
    encoder: EncoderFiles | None


def prepare_inputs(job: Job[Settings]) -> Inputs:
    dataset, settings, encoder = job.dataset, job.settings, _find_encoder(job)
    sources = _choose_sources(job, has_encoder=encoder is not None)
    name_rows = dataset.label_names if encoder else []
    texts = read_corpus(job.resources.corpus, dataset.source.text_columns)
    corpus = list(share_words(map(dataset.tokenizer.words, texts)))
    counts = count_words(row.words for row in dataset.train + name_rows)
    files = {
        path: read_vectors(path, counts, settings.max_words)
        for path in sources
        if isinstance(path, Path)
    }
    for path, found in files.items():
        share = sum(count for word, count in counts.items() if word in found) / counts.total()
        logger.info(f"{quoted(path)} has vectors for {share:.0%} of the training texts' tokens")

    common = common_words(encoder, counts) if encoder else []
    lists, stop_words = [common, *files.values()], dataset.tokenizer.settings.stop_words
    vocabulary = build_vocabulary(counts, count_words(corpus), lists, stop_words, settings)
    public = [*lists, dataset.tokenizer.settings.user_words, *(row.words for row in name_rows)]
    if encoder:
        public.append(encoder.public_words())
    trained_on = dataset.train + dataset.validation * job.may_train_on_validation
    labelled = [row.words for row in trained_on]
    vocabulary = protect_vocabulary(vocabulary, labelled, corpus, public, settings.max_words)

    given: dict[Source, Mapping[str, Floats]] = dict(files.items())
    if encoder:
        words = [w for w in vocabulary.words[len(RESERVED) :] if not (is_piece(w) or is_bucket(w))]
        given["encoder"] = word_vectors(encoder, common, words, settings.vector_width)
    train = dataset.encode(dataset.train, vocabulary)
    unlabelled = train.texts + list(map(vocabulary.look_up, corpus))
    return Inputs(
        vocabulary,
        build_tables(sources, given, unlabelled, vocabulary, settings, job.seed),
        [source.name if isinstance(source, Path) else source for source in sources],
        train,
        dataset.encode(dataset.validation, vocabulary),
        dataset.encode(name_rows, vocabulary),
        job.teacher.encode(vocabulary) if job.teacher else Encoded([], []),
        encoder.files if encoder else None,
    )


def _find_encoder(job: Job[Settings]) -> Encoder | None:
    name = job.settings.pretrained
    if name == "auto":
        name = default_encoder(job.dataset.source.texts)
    return None if name == "none" else Encoder(fetch_encoder(name), job.device)


def _choose_sources(job: Job[Settings], has_encoder: bool) -> list[Source]:
    given, learned = list(job.resources.vectors), {"skip-gram", "cbow"}
    is_only_for_vectors = job.resources.corpus and not job.teacher
    if has_encoder and is_only_for_vectors and learned.isdisjoint(given):
        given.append("skip-gram")
    sources = choose_sources(given, job.settings, has_encoder)
    if is_only_for_vectors and learned.isdisjoint(sources):
        raise SettingError(
            "--corpus is for learning vectors, or for a teacher to label. Add --vectors "
            "skip-gram or --teacher, or leave it out."
        )
    return sources
