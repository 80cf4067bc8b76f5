"""Reads word vectors one row at a time, so that memory use does not depend on the file's size.

Gensim's reader either keeps every row or stops before the training words that are rare in the
file. It also accepts NaN and rows with a single value.
"""

import codecs
import re
from collections.abc import Collection, Iterator
from io import BufferedIOBase
from itertools import chain, count
from pathlib import Path

import numpy as np

from fenlei.bundle import TokenizerSettings
from fenlei.errors import DataError, quoted
from fenlei.inference.engine import Floats
from fenlei.tables.files import open_unpacked
from fenlei.tokenizer import Tokenizer
from fenlei.tokenizer.normalizing import normalize

_LONGEST_ROW = 2**20
_LONGEST_WORD = 1000
# Weights are stored as float16, which cannot hold much more.
_LARGEST_VALUE = 60_000
# The magic numbers of a pickle, a fastText model, a zip file and a NumPy array.
_OTHER_FORMATS = re.compile(rb"\x80[\x02-\x05]|\xba\x16\x4f\x2f|PK\x03\x04|\x93NUMPY")
_HEADER = re.compile(rb"\s*([0-9]{1,12})\s+([0-9]{1,4})\s*")
_has_control_bytes = re.compile(rb"[\0-\x08\x0e-\x1f]").search
_is_number = re.compile(rb"[-+]?[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?").fullmatch
_FORMATS = "Give vectors in word2vec text or binary, GloVe or fastText .vec form."

# A row's location (for error messages), its word, and its values as text or as floats.
_Row = tuple[str, bytes, list[bytes] | Floats]


def read_vectors(path: Path, wanted: Collection[str], most_others: int) -> dict[str, Floats]:
    """Read the wanted words and the first `most_others` others. A word's first entry wins."""
    tokenizer = Tokenizer(TokenizerSettings(segmenter="space"))
    vectors: dict[str, Floats] = {}
    others = 0
    with open_unpacked(path) as file:
        for place, raw_word, values in _read_rows(file, quoted(path)):
            word, _ = normalize(raw_word.decode("utf-8", "replace"))
            is_kept = word not in vectors and (
                word in wanted or (others < most_others and tokenizer.words(word) == [word])
            )
            if is_kept:
                vectors[word] = _as_vector(values, f"{place} of {quoted(path)}")
                others += word not in wanted
    if not any(word in wanted for word in vectors):
        raise DataError(
            f"{quoted(path)} has none of the training texts' words. "
            "Give vectors for their language, in UTF-8."
        )
    return vectors


def _as_vector(values: list[bytes] | Floats, where: str) -> Floats:
    try:
        vector = np.array(values, np.float64)
    except ValueError:
        raise DataError(f"{where} has a value that is not a number. {_FORMATS}") from None
    if not (np.abs(vector) < _LARGEST_VALUE).all():
        raise _not_finite(where)
    return vector.astype(np.float32)


def _not_finite(where: str) -> DataError:
    return DataError(f"{where} has a NaN, infinite or huge value. Remove that row.")


def _read_rows(file: BufferedIOBase, where: str) -> Iterator[_Row]:
    first = file.readline(_LONGEST_ROW).removeprefix(codecs.BOM_UTF8)
    if _OTHER_FORMATS.match(first):
        raise DataError(
            f"{where} is a pickle, an archive or a whole model, which is never loaded. {_FORMATS}"
        )
    lines = iter(lambda: file.readline(_LONGEST_ROW), b"")
    header = _HEADER.fullmatch(first)
    if header is None:
        if len(first.split()) < 3:
            raise DataError(f"Line 1 of {where} is not a word and its vector. {_FORMATS}")
        yield from _read_text(enumerate(chain([first], lines), 1), len(first.split()) - 1, where)
        return
    promised, width = map(int, header.groups())
    start = file.tell()
    sample = file.read(4 * width + _LONGEST_WORD)
    file.seek(start)
    if _has_control_bytes(sample):
        rows = _read_binary(file, width, where)
    else:
        rows = _read_text(enumerate(lines, 2), width, where)
    found = 0
    for row in rows:
        found += 1
        yield row
    if found < promised:
        raise DataError(
            f"{where} has {found:,} words and its first line says {promised:,}. "
            "Copy it again, or correct that line."
        )


def _read_text(lines: Iterator[tuple[int, bytes]], width: int, where: str) -> Iterator[_Row]:
    for number, line in lines:
        # Split as bytes, so that a no-break space stays inside its word.
        if not (fields := line.split()):
            continue
        extra = len(fields) - width
        starts_blank = line[:1].isspace()  # Some files have a vector for the space character.
        if extra < 1 - starts_blank or (extra > 1 and _is_number(fields[extra - 1])):
            raise DataError(
                f"Line {number} of {where} has {len(fields) - 1} values, not {width}. "
                "Remove that line, or copy the file again."
            )
        word = b" ".join(fields[:extra])
        numbers = line[len(word) + 1 :]
        if b"n" in numbers or b"N" in numbers:
            _as_vector(fields[extra:], f"Line {number} of {where}")
        yield f"Line {number}", word, fields[extra:]


def _read_binary(file: BufferedIOBase, width: int, where: str) -> Iterator[_Row]:
    buffer, position = b"", 0
    for number in count(1):
        if len(buffer) - position < 4 * width + _LONGEST_WORD:
            buffer, position = buffer[position:] + file.read(_LONGEST_ROW), 0
            if not buffer.strip():
                return
        space = buffer.find(b" ", position, position + _LONGEST_WORD)
        word, position = buffer[position:space].lstrip(b"\n"), space + 1 + 4 * width
        if space < 0 or position > len(buffer):
            raise DataError(f"{where} is cut short or damaged at word {number}. Copy it again.")
        values = np.frombuffer(buffer, "<f4", width, space + 1)
        if not np.isfinite(values).all():
            raise _not_finite(f"Word {number} of {where}")
        yield f"Word {number}", word, values
