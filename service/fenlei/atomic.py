"""Writes a file so that a reader, or a crash, sees the old one or the whole new one."""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

PARTIAL_SUFFIX = ".partial"


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """The file has no name until it is complete, so even SIGKILL leaves no part of it behind."""
    partial = path.with_name(f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}")
    mode = path.stat().st_mode & 0o777 if path.exists() else None
    try:
        with _open_unnamed(path.parent, mode or 0o666) as file:
            yield file
            _save_as(file, partial, mode or 0o666)
        if mode:
            partial.chmod(mode)  # The umask may have removed some of the old file's permissions.
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _open_unnamed(folder: Path, mode: int) -> BinaryIO:
    if sys.platform == "linux":
        with suppress(OSError):  # Some file systems have no O_TMPFILE.
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, mode), "w+b")
    return cast(BinaryIO, tempfile.TemporaryFile(dir=folder))


def _save_as(file: BinaryIO, path: Path, mode: int) -> None:
    """Link an unnamed file into its folder or, where the system cannot do that, copy it."""
    file.flush()
    os.fsync(descriptor := file.fileno())
    try:
        # The unused src_dir_fd makes Python call linkat, which follows the link in /proc.
        os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)
    except OSError, NotImplementedError:
        file.seek(0)
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as copy:
            shutil.copyfileobj(file, copy)
            copy.flush()
            os.fsync(copy.fileno())
