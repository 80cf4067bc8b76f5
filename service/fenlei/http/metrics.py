"""Every Prometheus metric. No label value comes from a request."""

from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from fenlei.classifier import Classifier
from fenlei.results import Result
from fenlei.tokenizer.vocabulary import UNKNOWN_ID

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10)
_SIZES = tuple(2**power for power in range(12))
_SCORES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        request_duration = self._histogram(
            "request_duration_seconds", "Time to answer", _SECONDS, ("route", "model", "status")
        )
        # labels() takes a lock and checks its arguments, which costs more than observing.
        self.request_duration = cache(request_duration.labels)
        self.queue_duration = self._histogram(
            "queue_duration_seconds", "Longest wait for the engine in a batch", _SECONDS
        )
        self.inference_duration = self._histogram(
            "inference_duration_seconds", "Time to run a batch", _SECONDS
        )
        self.batch_size = self._histogram("batch_size", "Windows in a batch", _SIZES)
        self.score = self._histogram("score", "Score of each text's best label", _SCORES)
        self.queue_size = Gauge(
            "fenlei_queue_size", "Requests admitted and not yet answered", registry=self.registry
        )
        self.model_info = Gauge(
            "fenlei_model_info",
            "1 for each loaded model",
            ("model", "version", "device"),
            registry=self.registry,
        )
        self.predictions = Counter(
            "fenlei_predictions_total",
            "Texts answered; the label is empty when none was given",
            ("model", "label"),
            registry=self.registry,
        )
        self.tokens = Counter(
            "fenlei_tokens_total",
            "Tokens read, by whether the model knows them",
            ("model", "known"),
            registry=self.registry,
        )

    def _histogram(
        self,
        name: str,
        meaning: str,
        buckets: tuple[float, ...],
        labels: tuple[str, ...] = ("model",),
    ) -> Histogram:
        return Histogram(f"fenlei_{name}", meaning, labels, buckets=buckets, registry=self.registry)


class ModelMetrics:
    """One model's series, looked up once."""

    def __init__(self, metrics: Metrics, model: Classifier) -> None:
        metrics.model_info.labels(model.name, model.version, model.device).set(1)
        self.queue_duration = metrics.queue_duration.labels(model.name)
        self.inference_duration = metrics.inference_duration.labels(model.name)
        self.batch_size = metrics.batch_size.labels(model.name)
        self._score = metrics.score.labels(model.name)
        self._known = metrics.tokens.labels(model.name, "true")
        self._unknown = metrics.tokens.labels(model.name, "false")
        self._predictions = {
            label: metrics.predictions.labels(model.name, label or "")
            for label in (*model.labels, None)
        }

    def count_tokens(self, ids: list[int]) -> None:
        if unknown := ids.count(UNKNOWN_ID):
            self._unknown.inc(unknown)
        self._known.inc(len(ids) - unknown)

    def count_result(self, result: Result) -> None:
        self._predictions[result.label].inc()
        self._score.observe(result.score)
