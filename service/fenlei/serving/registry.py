"""Holds the models that a server has, and finds the one that a request means."""

import asyncio
import logging
from collections.abc import Callable
from time import perf_counter

from prometheus_client import generate_latest

from fenlei.classifier import Classifier
from fenlei.errors import ModelError, listed, quoted
from fenlei.serving.admission import Backlog
from fenlei.serving.batching import Clock, EngineQueue
from fenlei.serving.errors import RequestError
from fenlei.serving.metrics import Metrics, ModelMetrics

logger = logging.getLogger(__name__)

_PROBE_INTERVAL, _PROBE_TIMEOUT = 1, 20  # seconds


def as_utf8(text: str) -> str:
    """Escape the bytes of a file's name that are not UTF-8, which JSON and metrics cannot carry."""
    return text.encode(errors="backslashreplace").decode()


class ServedModel:
    """One version of a model, with a queue for each of its engines."""

    def __init__(self, model: Classifier, metrics: Metrics, clock: Clock = perf_counter) -> None:
        self.classifier = model
        self.source = {"model": model.name, "version": model.version}
        self.is_alive = True
        self.metrics = ModelMetrics(metrics, model)
        self.slice_characters = model.engines[0].slice_characters
        self.queues = [EngineQueue(engine, self.metrics, clock) for engine in model.engines]
        self.backlog = Backlog(self.queues, model.engines[0].max_batch_tokens, clock)

    async def probe(self) -> None:
        try:
            for engine in self.classifier.engines:
                await asyncio.wait_for(asyncio.to_thread(engine.probe), _PROBE_TIMEOUT)
        except Exception:  # ONNX Runtime's errors share no narrower base.
            if self.is_alive:
                name, device = quoted(self.classifier.name), self.classifier.device
                logger.error("The engine of %s has stopped working on device %s", name, device)
            self.is_alive = False
        else:
            self.is_alive = True


class Registry:
    """Only the event loop changes it. A request keeps the version that it began with."""

    def __init__(self) -> None:
        self.metrics = Metrics()
        self.models: dict[str, ServedModel] = {}
        # Why each of these folders cannot be loaded, whether or not an older version is served.
        self.failures: dict[str, ModelError] = {}
        self.default: str | None = None
        # True while the user's first model has replaced the demo as the default but is not loaded.
        self.awaits_default = False
        # While a demo is the default, this is called before it answers a request with no name.
        self.check_default: Callable[[], None] | None = None

    @property
    def names(self) -> str:
        return listed(sorted(self.models), most=100) or "none is loaded"

    def add(self, model: Classifier) -> None:
        self.models[model.name] = ServedModel(model, self.metrics)
        self.failures.pop(model.name, None)
        logger.info(
            "Loaded %s (%s, %d labels, version %s) on device %s",
            *(quoted(model.name), model.manifest.architecture, len(model.labels)),
            *(model.version, model.device),
        )

    def add_failure(self, name: str, error: ModelError) -> None:
        # A copy has no traceback, which would keep the half-loaded model in memory.
        self.failures[name] = ModelError(as_utf8(str(error)), error.reason)
        old = self.models.get(name)
        outcome = f"version {old.classifier.version} stays in use" if old else "it is not served"
        logger.error("Cannot load %s, so %s: %s", quoted(name), outcome, error)

    def remove(self, name: str) -> None:
        self.failures.pop(name, None)
        if self.models.pop(name, None):
            self.metrics.remove_model(name)
            logger.info("Unloaded %s, whose folder is gone", quoted(name))

    def choose(self, name: str | None) -> ServedModel:
        if name is None:
            name = self._default_name()
        if model := self.models.get(name):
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
            )
        if self.default is None:
            raise RequestError(
                "model_required",
                f"Name a model in the field 'model', or use /predict/MODEL. "
                f"Use one of: {self.names}.",
            )
        return self.default

    async def probe_forever(self) -> None:
        """Run each engine on one word, so that a lost GPU shows even when there is no traffic."""
        while True:
            await asyncio.sleep(_PROBE_INTERVAL)
            await asyncio.gather(*(model.probe() for model in self.models.values()))

    def render_metrics(self) -> bytes:
        metrics = self.metrics
        for gauge in (metrics.info, metrics.engine_up, metrics.failed):
            gauge.clear()
        for name, model in self.models.items():
            metrics.info.labels(name, model.classifier.version, model.classifier.device).set(1)
            metrics.engine_up.labels(name, model.classifier.device).set(model.is_alive)
        for name, error in self.failures.items():
            metrics.failed.labels(name, error.reason).set(1)
        return generate_latest(metrics)
