"""Loads models from their folders, at the start and whenever those change."""

import asyncio
import ctypes
import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fenlei.bundle import MANIFEST, holds_model
from fenlei.classifier import Classifier
from fenlei.errors import DeviceError, ModelError, SettingError, quoted
from fenlei.serving.registry import Registry, as_utf8
from fenlei.serving.settings import Settings

logger = logging.getLogger(__name__)

DEMO_FOLDER = Path(__file__).parent.parent / "demo"
_DEFAULT_DEMO = "banking-en"
# Polling works on network and container volumes, where the system sends no events.
_POLL_SECONDS = 0.5
# A request that names no model checks for the user's first model, at most this often.
_SECONDS_BETWEEN_CHECKS = 0.005
# Swapping a folder by two renames leaves a short gap, which must not count as a removal.
_SECONDS_TO_BE_GONE = 2.5
# Some failures, such as a lack of memory, end without any change to the folder.
_SECONDS_TO_RETRY = 60


def find_models(folder: Path) -> list[Path]:
    """Return the folder itself if it is a model, and otherwise the models in it."""
    return [folder] if holds_model(folder) else list(filter(_may_hold_model, _folders_in(folder)))


def _folders_in(folder: Path) -> list[Path]:
    inside = sorted(folder.iterdir()) if folder.is_dir() else []
    return [each for each in inside if each.is_dir() and not each.name.startswith((".", "lost+"))]


def _may_hold_model(folder: Path) -> bool:
    """An unreadable folder counts, so that it is reported as a model that cannot be loaded."""
    return folder.is_dir() and (not os.access(folder, os.R_OK | os.X_OK) or holds_model(folder))


class _Snapshot(NamedTuple):
    manifest: object
    files: object
    period: float


def _snapshot(folder: Path) -> _Snapshot:
    marks = {}
    for path in folder.glob("*"):
        with suppress(OSError):  # Loading will say what is wrong.
            facts = path.stat()
            marks[path.name] = (facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)
    return _Snapshot(marks.get(MANIFEST), marks, time.monotonic() // _SECONDS_TO_RETRY)


def _release_memory() -> None:
    """Make glibc return the memory of old versions, or the process grows with each swap."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class Reloader:
    def __init__(self, registry: Registry, settings: Settings) -> None:
        self._registry, self._settings = registry, settings
        self._device: str = settings.device
        self._roots: list[Path] = []
        self._is_one_model = self._has_loaded = False
        # For each name, its folder's state at the last poll, and when the folder was last seen.
        self._tried: dict[str, _Snapshot] = {}
        self._seen_at: dict[str, float] = {}
        # A demo does not come back under a name that one of the user's models has had.
        self._own_names: set[str] = set()
        self._checked_at = 0.0

    def load_all(self) -> None:
        """Load what is there. One broken model does not keep the others from being served."""
        folder, default = self._settings.dir, self._settings.default_model
        root = Path(os.path.normpath((folder or Path("models")).absolute()))
        self._roots, self._is_one_model = [root], holds_model(root)
        if not find_models(root):
            if folder is not None:
                cause = "holds no model" if folder.is_dir() else "is not a folder"
                raise ModelError(
                    f"{quoted(folder)} {cause}. "
                    "Give a folder made by `fenlei train`, or its parent."
                )
            logger.info("There is no model in ./models, so these are the demo models")
            self._roots = [root, DEMO_FOLDER]
            if default is None:
                default, self._registry.check_default = _DEFAULT_DEMO, self._withdraw_demo_default
        registry = self._registry
        for path in self._changed():
            self._apply(path, self._load(path))
        if registry.failures and (not registry.models or default in registry.failures):
            raise registry.failures.get(default or "") or next(iter(registry.failures.values()))
        if default is not None and default not in registry.models:
            raise SettingError(f"--default-model {quoted(default)} is not one of {registry.names}.")
        is_only = len(registry.models) == 1 and not registry.failures
        registry.default = next(iter(registry.models)) if is_only else default

    def _withdraw_demo_default(self) -> None:
        """From the moment that the user has a model, even a broken one, no demo is the default."""
        registry, has_own = self._registry, bool(self._own_names)
        if not has_own and time.monotonic() - self._checked_at > _SECONDS_BETWEEN_CHECKS:
            self._checked_at = time.monotonic()
            with suppress(OSError):  # An unreachable volume does not mean a change.
                has_own = bool(find_models(self._roots[0]))
        if has_own:
            registry.default, registry.check_default, registry.awaits_default = None, None, True

    def _choose_own_default(self) -> None:
        """Make the user's model the default if it is the only one, as at the start."""
        registry, own = self._registry, self._own_names & self._tried.keys()
        if (own & registry.models.keys()) - registry.failures.keys():
            registry.default = own.pop() if len(own) == 1 else None
            registry.awaits_default = False

    async def reload_forever(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                await self._reload()
            except OSError as error:  # An unreachable volume does not mean a change.
                logger.debug("Cannot look at the models: %s", error)

    async def _reload(self) -> None:
        looked_at = time.monotonic()
        if self._has_loaded:  # By now, requests have let go of the old version.
            await asyncio.to_thread(_release_memory)
            self._has_loaded = False
        changed = await asyncio.to_thread(self._changed)
        if self._registry.check_default:
            self._registry.check_default()
        for path in changed:
            try:
                self._apply(path, await asyncio.to_thread(self._load, path))
            except DeviceError as error:
                self._apply(path, ModelError(str(error), "device"))
        for name, seen_at in list(self._seen_at.items()):
            if looked_at - seen_at > _SECONDS_TO_BE_GONE:
                self._registry.remove(name)
                del self._seen_at[name], self._tried[name]
        if self._registry.awaits_default:
            self._choose_own_default()

    def _changed(self) -> list[Path]:
        found = {as_utf8(path.name): path for path in self._candidates()}
        snapshots = {name: _snapshot(path) for name, path in found.items()}
        changed = [path for name, path in found.items() if self._is_new(name, snapshots[name])]
        self._tried |= snapshots
        self._seen_at |= dict.fromkeys(found, time.monotonic())
        return changed

    def _candidates(self) -> Iterator[Path]:
        """A served model's folder counts while it holds anything: it may be half copied."""
        for root in self._roots:
            for path in [root] if self._is_one_model or holds_model(root) else _folders_in(root):
                name = as_utf8(path.name)
                is_known = name in self._tried and path.is_dir()
                if not (_may_hold_model(path) or (is_known and any(path.iterdir()))):
                    continue
                if root is not DEMO_FOLDER:
                    self._own_names.add(name)
                    yield path
                elif name not in self._own_names:
                    yield path

    def _is_new(self, name: str, snapshot: _Snapshot) -> bool:
        """Only a new manifest means a new version. After a failure, any changed file counts."""
        tried = self._tried.get(name)
        if tried is None or name in self._registry.failures:
            return snapshot != tried
        return snapshot.manifest != tried.manifest

    def _load(self, path: Path) -> Classifier | ModelError:
        # With `auto`, later models use the first one's device, so that a lost GPU is noticed.
        try:
            model = Classifier.load(path, self._device, self._settings.threads)
        except ModelError as error:
            return error
        except DeviceError:
            raise
        except Exception as error:  # The other models must still be served.
            return ModelError(f"{quoted(path)} cannot be loaded: {quoted(error, 200)}.")
        model.files = {}  # Only saving and evaluating need the model's bytes.
        self._device, self._has_loaded = model.device, True
        return model

    def _apply(self, path: Path, loaded: Classifier | ModelError) -> None:
        if isinstance(loaded, Classifier):
            self._registry.add(loaded)
        elif str(loaded) != str(self._registry.failures.get(name := as_utf8(path.name))):
            self._registry.add_failure(name, loaded)
