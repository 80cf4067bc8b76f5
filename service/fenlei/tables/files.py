"""Opens users' files, gzipped or not, and decodes their text."""

import gzip
import io
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import chardet

from fenlei.errors import DataError, quoted

MOST_BYTES = 2**30
_CHUNK_BYTES = 2**20
_DETECTION_BYTES = 32 * 2**20
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "big5", "cp1252"]
STANDARD_INPUT = Path("-")


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else quoted(path)


def too_large(where: str) -> DataError:
    return DataError(f"{where} holds more than 1 GB, unpacked. Split it into smaller files.")


@contextmanager
def open_unpacked(path: Path) -> Iterator[io.BufferedIOBase]:
    where = name_of(path)
    try:
        source = sys.stdin.fileno() if path == STANDARD_INPUT else path
        with open(source, "rb", closefd=source is path) as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(f"{where} is a damaged gzip file ({error}). Copy it again.") from error
    except OSError as error:
        raise DataError(f"Cannot read {where}: {error.strerror}. Check the file's path.") from error


@contextmanager
def open_rewindable(path: Path) -> Iterator[IO[bytes]]:
    """What is gzipped, or comes through a pipe, is first written to a temporary file."""
    with open_unpacked(path) as file:
        is_plain = path != STANDARD_INPUT and path.is_file() and not isinstance(file, gzip.GzipFile)
        copy = path.open("rb") if is_plain else tempfile.TemporaryFile()  # noqa: SIM115
        try:
            while not is_plain and copy.tell() <= MOST_BYTES and (chunk := file.read(_CHUNK_BYTES)):
                copy.write(chunk)
        except BaseException:
            copy.close()
            raise
    with copy:
        if copy.seek(0, io.SEEK_END) > MOST_BYTES:
            raise too_large(name_of(path))
        copy.seek(0)
        yield copy


class Lines:
    """A file's lines with their ends, read from the start each time, and never held whole."""

    def __init__(self, file: IO[bytes], where: str) -> None:
        self.where, self._file = where, file
        file.seek(0)
        start = file.read(_DETECTION_BYTES)
        detected = chardet.detect(
            start, max_bytes=_DETECTION_BYTES, include_encodings=_ENCODINGS, no_match_encoding=None
        )
        # A few control characters make a short text look binary to chardet.
        self._encoding = detected["encoding"] or "utf-8"
        self.about = start.count(b"\n") * file.seek(0, io.SEEK_END) // max(len(start), 1)

    def __iter__(self) -> Iterator[str]:
        self._file.seek(0)
        text, count = io.TextIOWrapper(self._file, self._encoding, newline=""), 0
        try:
            for count, line in enumerate(text, 1):
                yield line if count > 1 else line.removeprefix("\ufeff")
        except UnicodeError as error:
            raise DataError(
                f"{self.where} is not {self._encoding} text, at or after line {count + 1}. "
                'Save the file as UTF-8 text, which Excel calls "CSV UTF-8".'
            ) from error
        finally:
            if not self._file.closed:
                text.detach()


def read_lines(path: Path) -> list[str]:
    with open_rewindable(path) as file:
        return list(Lines(file, name_of(path)))


def check_output(out: Path, option: str, *inputs: Path | None) -> None:
    """Before the work begins: the output must have a folder, and be none of the inputs."""
    if not out.parent.is_dir() or out.is_dir():
        raise DataError(
            f"Cannot write {quoted(out)}. Give {option} a file in a folder that exists."
        )
    for each in filter(None, inputs):
        if out.exists() and each.exists() and out.samefile(each):
            raise DataError(f"{option} {quoted(out)} is the input file. Choose another name.")
        if out.resolve().is_relative_to(each.resolve()):
            raise DataError(
                f"{option} {quoted(out)} quotes your texts, and must not be in {quoted(each)}. "
                "Choose another folder."
            )
