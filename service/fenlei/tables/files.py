"""Opens users' files, gzipped or not, and decodes their text."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import chardet

from fenlei.errors import DataError, quoted

MOST_BYTES = 2**30
_DETECTION_BYTES = 32 * 2**20
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "big5", "cp1252"]


@contextmanager
def open_unpacked(path: Path) -> Iterator[io.BufferedIOBase]:
    where = quoted(path)
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(f"{where} is a damaged gzip file ({error}). Copy it again.") from error
    except OSError as error:
        raise DataError(f"Cannot read {where}: {error.strerror}. Check the file's path.") from error


def read_lines(path: Path) -> list[str]:
    """With their line ends."""
    with open_unpacked(path) as file:
        content = file.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise DataError(
            f"{quoted(path)} holds more than 1 GB of text. Split it into smaller files."
        )
    return decode_lines(content, quoted(path))


def decode_lines(content: bytes, where: str) -> list[str]:
    detected = chardet.detect(
        content, max_bytes=_DETECTION_BYTES, include_encodings=_ENCODINGS, no_match_encoding=None
    )
    # A few control characters make a short text look binary to chardet.
    encoding = detected["encoding"] or "utf-8"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"Line {line} of {where} is not {encoding} text. "
            'Save the file as UTF-8 text, which Excel calls "CSV UTF-8".'
        ) from error
    return io.StringIO(text.removeprefix("\ufeff"), newline="").readlines()
