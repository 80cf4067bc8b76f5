"""Every Prometheus metric. No label value comes from a request.

Only the event loop counts, so plain numbers do; prometheus-client's own take a lock each time.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate
from operator import attrgetter
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from fenlei.results import MultiResult, Result

if TYPE_CHECKING:
    from fenlei.http.admission import Queue
    from fenlei.http.models import LoadedModels

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10)
_SIZES = tuple(2**power for power in range(12))
_SCORES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1)
_MODEL_HISTOGRAMS = {
    "queue_duration_seconds": "Longest wait for the engine in a batch",
    "inference_duration_seconds": "Time to run a batch",
    "batch_size": "Windows in a batch",
    "score": "Score of each text's label",
}


class Histogram:
    def __init__(self, bounds: tuple[float, ...] = _SECONDS) -> None:
        self._bounds = bounds
        self._counts = [0] * (len(bounds) + 1)
        self._sum = 0.0

    def observe(self, value: float) -> None:
        self._counts[bisect_left(self._bounds, value)] += 1
        self._sum += value

    def add_to(self, family: HistogramMetricFamily, labels: list[str]) -> None:
        names = [*(str(float(bound)) for bound in self._bounds), "+Inf"]
        family.add_metric(
            labels, list(zip(names, accumulate(self._counts), strict=True)), self._sum
        )


class ModelMetrics:
    """The series of one model's name, which go on when its version changes."""

    def __init__(self) -> None:
        self.queue_duration_seconds = Histogram()
        self.inference_duration_seconds = Histogram()
        self.batch_size = Histogram(_SIZES)
        self.score = Histogram(_SCORES)
        self.predictions: Counter[str | None] = Counter()
        self.known = self.unknown = 0

    def count_words(self, known: int, unknown: int) -> None:
        self.known += known
        self.unknown += unknown

    def count_results(self, results: list[Result]) -> None:
        for result in results:
            self.predictions[result.label] += 1
            self.score.observe(result.score)
            if isinstance(result, MultiResult):
                self.predictions.update(result.labels[1:])


class Metrics(Collector):
    def __init__(self, models: "LoadedModels", queue: "Queue") -> None:
        # By route, model and status.
        self.requests: dict[tuple[str, str, int], Histogram] = defaultdict(Histogram)
        self._models, self._queue = models, queue
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        requests = HistogramMetricFamily(
            "fenlei_request_duration_seconds", "Time to answer", labels=("route", "model", "status")
        )
        for (route, model, status), histogram in self.requests.items():
            histogram.add_to(requests, [route, model, str(status)])
        yield requests
        yield GaugeMetricFamily(
            "fenlei_queue_size", "Requests admitted and not yet answered", self._queue.requests
        )
        yield from self._of_work()
        yield from self._of_models()

    def _of_work(self) -> Iterator[Metric]:
        served = self._models.served
        for name, meaning in _MODEL_HISTOGRAMS.items():
            family = HistogramMetricFamily(f"fenlei_{name}", meaning, labels=["model"])
            for model, each in served.items():
                attrgetter(name)(each.metrics).add_to(family, [model])
            yield family
        predictions = CounterMetricFamily(
            "fenlei_predictions", "Labels given; empty for none", labels=["model", "label"]
        )
        tokens = CounterMetricFamily(
            "fenlei_tokens",
            "Words read, by whether the model knows them",
            labels=["model", "known"],
        )
        for model, each in served.items():
            for label in (*each.classifier.labels, None):
                predictions.add_metric([model, label or ""], each.metrics.predictions[label])
            tokens.add_metric([model, "true"], each.metrics.known)
            tokens.add_metric([model, "false"], each.metrics.unknown)
        yield from (predictions, tokens)

    def _of_models(self) -> Iterator[Metric]:
        info = GaugeMetricFamily(
            "fenlei_model_info", "1 for each loaded model", labels=["model", "version", "device"]
        )
        up = GaugeMetricFamily(
            "fenlei_engine_up", "1 while the model can run", labels=["model", "device"]
        )
        failed = GaugeMetricFamily(
            "fenlei_model_load_failed",
            "1 while a folder cannot be loaded",
            labels=["model", "reason"],
        )
        for model, each in self._models.served.items():
            info.add_metric([model, each.classifier.version, each.classifier.device], 1)
            up.add_metric([model, each.classifier.device], each.is_alive)
        for model, error in self._models.failures.items():
            failed.add_metric([model, error.reason], 1)
        yield from (info, up, failed)
