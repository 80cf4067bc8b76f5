"""Replaces a live model while keeping the old one, and restores the old one.

Replaced models are copied into a hidden folder beside the live one, each under its version. Its
index says which version replaced which. Every step is an atomic write, and the live manifest is
written last, so a run that stops anywhere has either happened or not.
"""

from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from fenlei.atomic import write_atomically
from fenlei.bundle import Manifest, read_model
from fenlei.errors import ModelError, quoted
from fenlei.saving import remove_unused_files, reserve_destination, write_model

Stored = tuple[Manifest, dict[str, bytes]]

_INDEX = "replaced.json"
_REPLACED = TypeAdapter(dict[str, str])


def kept_folder(live: Path) -> Path:
    """A server ignores this folder, because its name begins with a dot."""
    live = live.resolve()
    return live.with_name(f".{live.name}.kept")


def swap_in(new: Stored, old: Stored, live: Path) -> bool:
    """Put `new` in the reserved folder that holds `old`. Return False if it is there already."""
    new_version, old_version = new[0].version, old[0].version
    if new_version == old_version:
        remove_unused_files(live, old[0])
        return False
    _keep(live, *old)
    _write_index(live, _without(_read_index(live), new_version) | {new_version: old_version})
    write_model(live, *new)
    return True


def roll_back(live: Path) -> tuple[str, bool]:
    """Restore the model that the live one replaced. Return the live version, and if it changed."""
    if not _read_index(live):
        raise ModelError(
            f"There is nothing to roll back: no model was promoted to {quoted(live)}. "
            "Give the folder that `fenlei promote` took as LIVE."
        )
    with reserve_destination(live, overwrite=True):
        replaced, current = _read_index(live), _read_unless_damaged(live)
        version = current[0].version if current else next(reversed(replaced))
        if version not in replaced:
            if not (current and version in replaced.values()):
                raise ModelError(
                    f"The model in {quoted(live)} was not put there by `fenlei promote`, so no "
                    f"promotion can be undone. Earlier models are in {quoted(kept_folder(live))}."
                )
            remove_unused_files(live, current[0])
            return version, False
        previous = replaced[version]
        restored = read_model(kept_folder(live) / previous)
        if current:
            _keep(live, *current)
        # The restored model's own promotion is forgotten, so that a second rollback stops here.
        _write_index(live, _without(replaced, previous))
        write_model(live, *restored)
        return previous, True


def _read_unless_damaged(live: Path) -> Stored | None:
    try:
        return read_model(live)
    except ModelError as error:
        # A model that another user or release can load is whole, and must not be overwritten.
        if error.reason == "newer_format" or isinstance(error.__cause__, PermissionError):
            raise
        return None


def _keep(live: Path, manifest: Manifest, files: dict[str, bytes]) -> None:
    folder = kept_folder(live) / manifest.version
    try:
        with reserve_destination(folder, overwrite=True):
            write_model(folder, manifest, files)
    except (ModelError, OSError) as error:
        cause = getattr(error.__cause__ or error, "strerror", None) or "something is in the way"
        raise ModelError(
            f"Cannot keep the live model in {quoted(folder)}: {cause}. Make room for it there, "
            f"and allow writing. {quoted(live)} is unchanged."
        ) from error


def _without(replaced: dict[str, str], version: str) -> dict[str, str]:
    return {new: old for new, old in replaced.items() if new != version}


def _read_index(live: Path) -> dict[str, str]:
    """For each promoted version, oldest first, return the version that it replaced."""
    path = kept_folder(live) / _INDEX
    try:
        return _REPLACED.validate_json(path.read_bytes()) if path.exists() else {}
    except ValidationError as error:
        raise ModelError(
            f"{quoted(path)} is damaged. Delete it; the models beside it can still be promoted."
        ) from error


def _write_index(live: Path, replaced: dict[str, str]) -> None:
    with write_atomically(kept_folder(live) / _INDEX) as file:
        file.write(_REPLACED.dump_json(replaced, indent=2) + b"\n")
