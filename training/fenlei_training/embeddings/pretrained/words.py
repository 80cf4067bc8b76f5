"""Word vectors from an encoder, for the training words and for the language's common words."""

import hashlib
import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

import numpy as np
from huggingface_hub import constants

from fenlei.atomic import write_atomically
from fenlei.inference.engine import Floats
from fenlei.tokenizer.normalizing import normalize
from fenlei.tokenizer.vocabulary import is_chinese
from fenlei_training.data.privacy import segmenter_dictionary
from fenlei_training.embeddings.pretrained.encoder import Encoder

logger = logging.getLogger(__name__)

_COMMON_WORDS = 30_000
# A language with a smaller share of the tokens gets no words beyond those of the training texts.
_SMALLEST_SHARE = 0.1


def common_words(encoder: Encoder, counts: Counter[str]) -> list[str]:
    """The most frequent words of the languages that the training texts are in."""
    chinese = sum(count for word, count in counts.items() if is_chinese(word) and word.isalpha())
    english = sum(count for word, count in counts.items() if word.isascii() and word.isalpha())
    enough = _SMALLEST_SHARE * (chinese + english)
    lists = (
        _common_chinese() if chinese > enough else [],
        encoder.whole_words() if english > enough else [],
    )
    return [word for words in zip_longest(*lists) for word in words if word][:_COMMON_WORDS]


def _common_chinese() -> list[str]:
    entries = sorted(segmenter_dictionary(), key=lambda entry: -entry[1])
    return list(dict.fromkeys(normalize(word)[0] for word, _ in entries[:_COMMON_WORDS]))


def word_vectors(
    encoder: Encoder, common: list[str], words: Sequence[str], width: int
) -> dict[str, Floats]:
    """What the encoder reads for a word, joined with what it makes of that word alone."""
    found = dict(zip(common, _encode_common(encoder, common), strict=True)) if common else {}
    if own := [word for word in words if word not in found]:
        logger.info("Encoding %s words of the training texts", f"{len(own):,}")
        found.update(zip(own, encoder.encode(own), strict=True))
    joined = np.hstack([encoder.embed(words), np.array([found[word] for word in words])])
    return dict(zip(words, _reduce(joined, width), strict=True))


def _encode_common(encoder: Encoder, words: list[str]) -> Floats:
    """Cached beside the encoder. The user's own words never are."""
    reader = encoder.files.revision + encoder.word_prefix
    digest = hashlib.sha256("\n".join([reader, *words]).encode()).hexdigest()
    path = Path(constants.HF_ASSETS_CACHE) / "fenlei" / f"{digest[:32]}.npy"
    try:
        vectors = np.load(path, allow_pickle=False)
    except OSError, ValueError, EOFError:
        logger.info("Encoding %s common words, once", f"{len(words):,}")
        vectors = encoder.encode(words).astype(np.float16)
        with suppress(OSError):  # Without a cache, the next run only takes longer.
            path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(path) as file:
                np.save(file, vectors)
    return np.asarray(vectors, np.float32)


def _reduce(vectors: Floats, width: int) -> Floats:
    """The principal components, half whitened so that the strongest do not drown the rest."""
    vectors -= vectors.mean(axis=0)
    for half in np.hsplit(vectors, 2):
        half /= half.std() + 1e-9
    variances, directions = np.linalg.eigh(vectors.T @ vectors)
    variances, directions = variances[::-1][:width], directions[:, ::-1][:, :width]
    reduced: Floats = vectors @ (
        directions / (variances.clip(0) + 1e-3 * variances[0] + 1e-9) ** 0.25
    )
    return reduced
