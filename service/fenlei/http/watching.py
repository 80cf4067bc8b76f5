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
from fenlei.http.models import LoadedModels, as_utf8

logger = logging.getLogger(__name__)

DEMO_FOLDER = Path(__file__).parent.parent / "demo"
_DEFAULT_DEMO = "banking-en"
# Polling works on network and container volumes, where the system sends no events.
_POLL_SECONDS = 0.5
# A request with no name looks for the user's first model itself, at most this often.
_SECONDS_BETWEEN_CHECKS = 0.005
# A swap by two renames leaves a gap, which is no removal.
_SECONDS_TO_BE_GONE = 2.5
# Some failures pass by themselves, such as a lack of memory.
_SECONDS_TO_RETRY = 60


def find_models(folder: Path) -> list[Path]:
    """The folder itself if it is a model, else the models in it."""
    return [folder] if holds_model(folder) else list(filter(_may_hold_model, _folders_in(folder)))


def _folders_in(folder: Path) -> list[Path]:
    inside = sorted(folder.iterdir()) if folder.is_dir() else []
    return [each for each in inside if each.is_dir() and not each.name.startswith((".", "lost+"))]


def _may_hold_model(folder: Path) -> bool:
    """A folder that we may not enter is reported, as a model that cannot be loaded."""
    return folder.is_dir() and (not os.access(folder, os.R_OK | os.X_OK) or holds_model(folder))


class _Look(NamedTuple):
    manifest: object
    files: object
    period: float


def _look(folder: Path) -> _Look:
    marks = {}
    for path in folder.glob("*"):
        with suppress(OSError):  # Loading will say what is wrong.
            facts = path.stat()
            marks[path.name] = (facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)
    return _Look(marks.get(MANIFEST), marks, time.monotonic() // _SECONDS_TO_RETRY)


def _give_back_memory() -> None:
    """glibc keeps what loading and old versions have freed, more of it with each swap."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class Watcher:
    def __init__(self, models: LoadedModels, device: str, threads: int | None) -> None:
        self._models, self._device, self._threads = models, device, threads
        self._roots: list[Path] = []
        self._is_one_model = self._has_loaded = False
        # For each name, what its folder looked like when it was last tried, and when it was seen.
        self._tried: dict[str, _Look] = {}
        self._seen_at: dict[str, float] = {}
        # A demo does not come back under a name that one of the user's models has had.
        self._own_names: set[str] = set()
        self._checked_at = 0.0

    def start(self, folder: Path | None, default: str | None) -> None:
        """Load what is there. One broken model does not keep the others from being served."""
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
                default, self._models.check_default = _DEFAULT_DEMO, self._withdraw_demo_default
        models = self._models
        for path in self._changed():
            self._apply(path, self._load(path))
        if models.failures and (not models.served or default in models.failures):
            raise models.failures.get(default or "") or next(iter(models.failures.values()))
        if default is not None and default not in models.served:
            raise SettingError(f"--default-model {quoted(default)} is not one of {models.names}.")
        is_only = len(models.served) == 1 and not models.failures
        models.default = next(iter(models.served)) if is_only else default

    def _withdraw_demo_default(self) -> None:
        """From the moment that the user has a model, even a broken one, no demo is the default."""
        models, has_own = self._models, bool(self._own_names)
        if not has_own and time.monotonic() - self._checked_at > _SECONDS_BETWEEN_CHECKS:
            self._checked_at = time.monotonic()
            with suppress(OSError):  # A volume that is away says nothing of its models.
                has_own = bool(find_models(self._roots[0]))
        if has_own:
            models.default, models.check_default, models.awaits_default = None, None, True

    def _choose_own_default(self) -> None:
        """As at a start: the user's model is the default if it is the only one."""
        models, own = self._models, self._own_names & self._tried.keys()
        if (own & models.served.keys()) - models.failures.keys():
            models.default = own.pop() if len(own) == 1 else None
            models.awaits_default = False

    async def watch_forever(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                await self._catch_up()
            except OSError as error:  # A volume that is away says nothing of its models.
                logger.debug("Cannot look at the models: %s", error)

    async def _catch_up(self) -> None:
        looked_at = time.monotonic()
        if self._has_loaded:  # By now, requests have let go of the old version.
            await asyncio.to_thread(_give_back_memory)
            self._has_loaded = False
        changed = await asyncio.to_thread(self._changed)
        if self._models.check_default:
            self._models.check_default()
        for path in changed:
            try:
                self._apply(path, await asyncio.to_thread(self._load, path))
            except DeviceError as error:
                self._apply(path, ModelError(str(error), "device"))
        for name, seen_at in list(self._seen_at.items()):
            if looked_at - seen_at > _SECONDS_TO_BE_GONE:
                self._models.remove(name)
                del self._seen_at[name], self._tried[name]
        if self._models.awaits_default:
            self._choose_own_default()

    def _changed(self) -> list[Path]:
        found = {as_utf8(path.name): path for path in self._candidates()}
        looks = {name: _look(path) for name, path in found.items()}
        changed = [path for name, path in found.items() if self._is_new(name, looks[name])]
        self._tried |= looks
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

    def _is_new(self, name: str, look: _Look) -> bool:
        """The manifest is the commit point. After a failure, the files that it waits for count."""
        tried = self._tried.get(name)
        if tried is None or name in self._models.failures:
            return look != tried
        return look.manifest != tried.manifest

    def _load(self, path: Path) -> Classifier | ModelError:
        # With `auto`, a later model keeps to the device of the first: a lost GPU must show.
        try:
            model = Classifier.load(path, self._device, self._threads)
        except ModelError as error:
            return error
        except DeviceError:
            raise
        except Exception as error:  # Whatever it is, the other models must go on.
            return ModelError(f"{quoted(path)} cannot be loaded: {quoted(error, 200)}.")
        self._device, self._has_loaded = model.device, True
        return model

    def _apply(self, path: Path, loaded: Classifier | ModelError) -> None:
        if isinstance(loaded, Classifier):
            self._models.add(loaded)
        elif str(loaded) != str(self._models.failures.get(name := as_utf8(path.name))):
            self._models.note_failure(name, loaded)
