"""Opens users' files, gzipped or not, and decodes their text."""

import gzip
import io
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from fenlei.errors import DataError, quoted
from fenlei.tables.encodings import REMEDY, choose_encoding, error_handler
from fenlei.tables.limits import MOST_BYTES, MOST_CELL_CHARACTERS, cell_too_long, check_bytes

_CHUNK_BYTES = 2**20
STANDARD_INPUT = Path("-")


def needs_files_extra(where: str) -> DataError:
    return DataError(
        f"{where} needs the extra `files`. In fenlei's source folder, run: "
        'pip install -c constraints.txt ".[files]"; or use CSV.'
    )


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else quoted(path)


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
    """Open a file for reading more than once. A gzipped file or a pipe is copied to do so."""
    with ExitStack() as stack:
        with open_unpacked(path) as file:
            if path != STANDARD_INPUT and path.is_file() and not isinstance(file, gzip.GzipFile):
                copy: IO[bytes] = stack.enter_context(path.open("rb"))
            else:
                copy = stack.enter_context(tempfile.TemporaryFile())
                while copy.tell() <= MOST_BYTES and (chunk := file.read(_CHUNK_BYTES)):
                    copy.write(chunk)
        check_bytes(copy.seek(0, io.SEEK_END), name_of(path))
        copy.seek(0)
        yield copy


class Lines:
    """Streams a file's lines with their line endings. Each iteration starts from the top."""

    def __init__(self, file: IO[bytes], where: str, encoding: str | None = None) -> None:
        self.where, self._file = where, file
        file.seek(0)
        self.count = sum(each.count(b"\n") for each in iter(partial(file.read, _CHUNK_BYTES), b""))
        file.seek(0)
        chunks = iter(lambda: file.read(_CHUNK_BYTES) + file.readline(_CHUNK_BYTES), b"")
        self._encoding = choose_encoding(chunks, encoding, where)

    def __iter__(self) -> Iterator[str]:
        for number, line in enumerate(self.in_parts(MOST_CELL_CHARACTERS + 3), 1):
            if len(line) > MOST_CELL_CHARACTERS + 2:  # The line's end is not counted.
                raise cell_too_long(f"Line {number} of {self.where}")
            yield line

    def in_parts(self, most: int) -> Iterator[str]:
        """Yield the lines, splitting any that has more than `most` characters into parts."""
        return decode_lines(self._file, self._encoding, most, self.where)


def decode_lines(file: IO[bytes], encoding: str, most: int, where: str) -> Iterator[str]:
    file.seek(0)
    text, count = io.TextIOWrapper(file, encoding, error_handler(encoding), newline=""), 0
    try:
        for count, line in enumerate(iter(partial(text.readline, most), ""), 1):
            yield line if count > 1 else line.removeprefix("\ufeff")
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            count += error.object.count(b"\n", 0, error.start)
        raise DataError(f"{where} is not {encoding} text at line {count + 1}. {REMEDY}") from error
    finally:
        if not file.closed:
            text.detach()


def read_lines(path: Path) -> list[str]:
    with open_rewindable(path) as file:
        return list(Lines(file, name_of(path)))
