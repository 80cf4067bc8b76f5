"""Refuses an output that would overwrite an input, before the work begins."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from fenlei.errors import DataError, quoted
from fenlei.tables.files import STANDARD_INPUT


def check_output(out: Path | None, option: str, *inputs: Path | None) -> None:
    """`out` is None for standard output. An input is a file, a folder or standard input."""
    if out and (not out.parent.is_dir() or out.is_dir()):
        raise DataError(
            f"Cannot write {quoted(out)}. Give {option} a file in a folder that exists."
        )
    name = f"{option} {quoted(out)}" if out else "Standard output"
    for source in filter(None, inputs):
        if _is_same_file(out, source):
            raise DataError(f"{name} is the input file. Choose another name.")
        if out and out.resolve().is_relative_to(source.resolve()):
            raise DataError(
                f"{name} quotes your texts, and must not be in {quoted(source)}. "
                "Choose another folder."
            )


def _is_same_file(out: Path | None, source: Path) -> bool:
    """Under any name: through a link, or redirected by the shell."""
    with suppress(OSError):
        written = out.stat() if out else os.fstat(sys.stdout.fileno())
        read = os.fstat(sys.stdin.fileno()) if source == STANDARD_INPUT else source.stat()
        # A terminal is both the input and the output, which does no harm.
        return stat.S_ISREG(written.st_mode) and os.path.samestat(written, read)
    return False
