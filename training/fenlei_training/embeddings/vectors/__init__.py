"""Builds the embedding tables that training starts from."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import get_args

import numpy as np

from fenlei.errors import SettingError
from fenlei.inference.engine import Floats
from fenlei.tokenizer.vocabulary import PADDING_ID, Vocabulary, is_piece, pieces_of
from fenlei_training.data.vocabulary import spell_words
from fenlei_training.embeddings.vectors.learning import learn_vectors
from fenlei_training.layers.word_table import WordTable
from fenlei_training.settings import Settings, VectorMethod

logger = logging.getLogger(__name__)

# A source is a vector file or the name of a method, such as "skip-gram".
Source = Path | str
# Missing words start with this fraction of the known vectors' standard deviation.
_MISSING_SPREAD = 0.2
_RANDOM_SPREAD = 0.1


def choose_sources(given: Sequence[str], settings: Settings, has_encoder: bool) -> list[Source]:
    """Return one source for each table, or several to concatenate if there is only one table."""
    sources: list[Source] = [
        each if each in get_args(VectorMethod) else Path(each) for each in given
    ]
    sources[:0] = ["encoder"] * has_encoder
    if 1 < settings.table_count < len(sources):
        raise SettingError(
            f"This architecture takes at most {settings.table_count} --vectors, "
            "and --pretrained counts as one."
        )
    while len(sources) < settings.table_count:
        method = settings.vector_method if sources != ["random"] else "random"
        if method != "random" and method in sources:
            method = "cbow" if method == "skip-gram" else "skip-gram"
        sources.append(method)
    return sources


def build_tables(
    sources: list[Source],
    given: Mapping[Source, Mapping[str, Floats]],
    texts: list[list[int]],
    vocabulary: Vocabulary,
    settings: Settings,
    seed: int,
) -> list[WordTable]:
    random = np.random.default_rng(seed)
    parts = []
    for source in sources:
        found: Mapping[str, Floats] = {}
        if source in given:
            found = given[source]
        elif source != "random":
            logger.info("Learning %s word vectors from %s texts", source, f"{len(texts):,}")
            found = learn_vectors(texts, vocabulary, str(source), settings, seed)
        parts.append(_fill_table(found, vocabulary, settings, random))
    from_file = [source in given for source in sources]
    if settings.table_count == 1:
        parts, from_file = [np.hstack(parts)], [any(from_file)]
    spellings = spell_words(vocabulary)
    return [
        WordTable(part, spellings, settings.character_share, is_from_file)
        for part, is_from_file in zip(parts, from_file, strict=True)
    ]


def _fill_table(
    found: Mapping[str, Floats],
    vocabulary: Vocabulary,
    settings: Settings,
    random: np.random.Generator,
) -> Floats:
    rows = [row for row, word in enumerate(vocabulary.words) if word in found]
    known = np.array([found[vocabulary.words[row]] for row in rows], np.float32)
    width = known.shape[1] if rows else settings.vector_width
    table = random.standard_normal((len(vocabulary), width), np.float32)
    if not rows:
        table *= _RANDOM_SPREAD
    else:
        if settings.vector_scale != "keep":
            known -= known.mean(axis=0)
            known *= settings.vector_scale / (known.std() + 1e-9)
        spread = _MISSING_SPREAD * known.std() if settings.missing_vectors == "random" else 0
        table *= spread
        table[rows] = known
        _fill_pieces(table, rows, vocabulary)
    table[PADDING_ID] = 0
    return table


def _fill_pieces(table: Floats, rows: list[int], vocabulary: Vocabulary) -> None:
    """Initialize each character n-gram as the mean of the words that contain it."""
    holders: dict[str, list[int]] = {each: [] for each in vocabulary.words if is_piece(each)}
    for row in rows if holders else ():
        for piece in holders.keys() & pieces_of(vocabulary.words[row]):
            holders[piece].append(row)
    for row, entry in enumerate(vocabulary.words):
        if own := holders.get(entry):
            table[row] = table[own].mean(axis=0)
