"""Short hashes by which a model recognises its training texts without storing them."""

import hashlib
from collections.abc import Iterable

import numpy as np

_STORED = np.dtype("<u4")


def fingerprint(words: list[str]) -> int:
    """Return a 32-bit hash, which is enough to recognise a text but not to recover it."""
    return int.from_bytes(hashlib.sha256("".join(words).encode()).digest()[:4])


def pack_fingerprints(texts: Iterable[list[str]]) -> bytes:
    return np.unique(np.fromiter(map(fingerprint, texts), _STORED)).tobytes()


def unpack_fingerprints(content: bytes) -> set[int]:
    return set(np.frombuffer(content, _STORED).tolist())
