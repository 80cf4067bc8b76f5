"""Writes a model's folder, one writer at a time, so that a whole model is always there."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from fenlei.atomic import PARTIAL_SUFFIX, write_atomically
from fenlei.bundle import HASHED_NAME, MANIFEST, Manifest, holds_model
from fenlei.errors import ModelError, quoted

_LOCK = ".lock"
# Long enough to wait for a copy. Training holds the folder for much longer.
_SECONDS_TO_WAIT = 5


def check_destination(folder: Path, overwrite: bool) -> None:
    """Refuse a folder in which saving could destroy something."""
    where = quoted(folder)
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise ModelError(f"{quoted(existing)} is a file. Give a new or empty folder.")
    names = [path.name for path in folder.glob("*")]
    if holds_model(folder) and any(map(_is_model_file, names)):
        if not overwrite:
            raise ModelError(f"{where} holds a model. Add --overwrite, or give another folder.")
    elif not all(_is_model_file(name) or name == _LOCK for name in names):
        raise ModelError(f"{where} holds files that are not a model. Give a new folder.")


@contextmanager
def reserve_destination(folder: Path, overwrite: bool) -> Iterator[None]:
    """Keep other writers out of the folder. Reserve it before the work that makes the model."""
    check_destination(folder, overwrite)
    with ExitStack() as cleanup:
        for path in reversed([folder, *folder.parents]):
            if not path.exists():
                cleanup.callback(_remove_quietly, path)
        try:
            cleanup.enter_context(FileLock(folder / _LOCK, _SECONDS_TO_WAIT))
        except Timeout:
            raise ModelError(
                f"Another process is training or saving a model in {quoted(folder)}. "
                "Wait for it to finish, or give another folder."
            ) from None
        except OSError as error:
            raise ModelError(
                f"Cannot write in {quoted(folder)}: {error.strerror}. Check its permissions."
            ) from error
        # A waiting writer notices that the file it locked is gone, and locks a new one.
        cleanup.callback(_remove_quietly, folder / _LOCK)
        check_destination(folder, overwrite)  # Another writer may have finished meanwhile.
        yield


def write_model(folder: Path, manifest: Manifest, files: dict[str, bytes]) -> None:
    """Save in a reserved folder. A model there stays whole until the manifest is replaced."""
    # A copy of a format 1 model gains no later field, which its own release would refuse.
    described = manifest.model_dump_json(indent=2, exclude_unset=manifest.format == 1)
    contents = {**files, MANIFEST: described.encode() + b"\n"}
    try:
        for name, content in contents.items():
            with write_atomically(folder / name) as file:
                file.write(content)
    except OSError as error:
        raise ModelError(
            f"Cannot save the model in {quoted(folder)}: {error.strerror}. "
            "Free some space or give another folder; a model that was there is unchanged."
        ) from error
    remove_unused_files(folder, manifest)


def remove_unused_files(folder: Path, manifest: Manifest) -> None:
    """Clear a reserved folder of an earlier model's files, and of those of an unfinished save."""
    for path in folder.iterdir():
        if _is_model_file(path.name) and path.name not in manifest.files:
            _remove_quietly(path)


def _is_model_file(name: str) -> bool:
    """Whether saving made this file, perhaps in a run that was cut short."""
    is_partial = name.startswith(".") and name.endswith(PARTIAL_SUFFIX)
    return is_partial or re.match(HASHED_NAME, name) is not None


def _remove_quietly(path: Path) -> None:
    """A folder that is not empty stays, and so does a file that is open on Windows."""
    with suppress(OSError):
        if path.is_dir():
            path.rmdir()
        else:
            path.unlink()
