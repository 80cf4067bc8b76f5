"""Which models a server has, and which one a request means."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from fenlei.classifier import Classifier
from fenlei.errors import ModelError, listed, quoted
from fenlei.http.errors import RequestError
from fenlei.http.metrics import ModelMetrics
from fenlei.http.served import ServedModel
from fenlei.http.turns import Turn

logger = logging.getLogger(__name__)

_PROBE_EVERY, _PROBE_PATIENCE = 1, 20  # seconds


def as_utf8(text: str) -> str:
    """Escape the bytes of a file's name that are not UTF-8, which JSON and metrics cannot carry."""
    return text.encode(errors="backslashreplace").decode()


class LoadedModels:
    """Only the event loop changes it. A request keeps the version that it began with."""

    def __init__(self, max_wait: float) -> None:
        self.served: dict[str, ServedModel] = {}
        # Why each of these folders cannot be loaded, whether or not an older version is served.
        self.failures: dict[str, ModelError] = {}
        self.default: str | None = None
        # The user's first model has taken the default from the demos, but is not loaded yet.
        self.awaits_default = False
        # While a demo is the default, this is called before it answers a request with no name.
        self.check_default: Callable[[], None] | None = None
        self._max_wait = max_wait
        self._turn = Turn()

    def add(self, model: Classifier) -> None:
        old = self.served.get(model.name)
        metrics = old.metrics if old else ModelMetrics()
        self.served[model.name] = ServedModel(model, metrics, self._turn, self._max_wait)
        self.failures.pop(model.name, None)
        logger.info(
            "Loaded %s (%s, %d labels, version %s) on device %s",
            *(quoted(model.name), model.manifest.architecture, len(model.labels)),
            *(model.version, model.device),
        )

    def note_failure(self, name: str, error: ModelError) -> None:
        # Without its traceback, which would keep what was half loaded.
        self.failures[name] = ModelError(as_utf8(str(error)), error.reason)
        old = self.served.get(name)
        outcome = f"version {old.classifier.version} goes on" if old else "it is not served"
        logger.error("Cannot load %s, so %s: %s", quoted(name), outcome, error)

    def remove(self, name: str) -> None:
        self.failures.pop(name, None)
        if self.served.pop(name, None):
            logger.info("Unloaded %s, whose folder is gone", quoted(name))

    @property
    def names(self) -> str:
        return listed(sorted(self.served), most=100) or "none is loaded"

    def choose(self, name: str | None) -> ServedModel:
        if name is None:
            name = self._default_name()
        if model := self.served.get(name):
            return model
        raise RequestError(
            "unknown_model", f"There is no model {quoted(name)}. Use one of: {self.names}."
        )

    def _default_name(self) -> str:
        if self.check_default:
            self.check_default()
        if self.awaits_default:
            raise RequestError(
                "unavailable",
                "The model in ./models is not loaded. Try again, or see the failures in /models.",
                {"retry-after": "1"},
            )
        if self.default is None:
            raise RequestError(
                "model_required",
                f"Add the field 'model' (or use /predict/MODEL), one of: {self.names}.",
            )
        return self.default

    def are_full(self, is_large: bool) -> bool:
        """Whether such a request would be refused whichever model it names."""
        for model in self.served.values():
            if not (model.large if is_large else model.small).is_full():
                return False
        return bool(self.served)

    async def probe_forever(self) -> None:
        """Runs each engine on one word, so that a lost GPU shows even while nobody asks."""
        while True:
            await asyncio.sleep(_PROBE_EVERY)
            await asyncio.gather(*map(_probe, self.served.values()))


async def _probe(model: ServedModel) -> None:
    was_alive, is_alive = model.is_alive, False
    with suppress(Exception):  # ONNX Runtime's errors share no narrower base.
        await asyncio.wait_for(
            asyncio.to_thread(model.classifier.engines[0].probe), _PROBE_PATIENCE
        )
        is_alive = True
    model.is_alive = is_alive
    if was_alive and not is_alive:
        name, device = quoted(model.classifier.name), model.classifier.device
        logger.error("The engine of %s has stopped working on device %s", name, device)
