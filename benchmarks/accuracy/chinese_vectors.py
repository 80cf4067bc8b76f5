"""Learns one file of skip-gram vectors from the training texts of several data sets."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from fenlei.atomic import write_atomically
from fenlei.bundle import TokenizerSettings
from fenlei.tables.columns import Columns
from fenlei.tables.labelled import read_labelled
from fenlei.tokenizer import Tokenizer
from fenlei_training.data.vocabulary import build_vocabulary, count_words
from fenlei_training.embeddings.vectors.learning import learn_vectors
from fenlei_training.settings import Settings


def write_vectors(tables: Iterable[Path], out: Path) -> None:
    settings = Settings(vector_epochs=5, min_chinese_count=5)
    tokenizer = Tokenizer(TokenizerSettings())
    texts = [tokenizer.words(t) for path in tables for t in read_labelled(path, Columns()).texts]
    vocabulary = build_vocabulary(count_words(texts), Counter(), [], (), settings)
    vectors = learn_vectors(
        list(map(vocabulary.look_up, texts)), vocabulary, "skip-gram", settings, 0
    )
    with write_atomically(out) as file:
        for word, vector in vectors.items():
            file.write(f"{word} {' '.join(f'{each:.4f}' for each in vector)}\n".encode())
