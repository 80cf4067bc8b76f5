"""Declares every Prometheus metric. No label value comes from a request."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from fenlei.classifier import Classifier
from fenlei.results import MultiResult, Result

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10)
_SIZES = tuple(2**power for power in range(12))
_SCORES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1)


class _Answers:
    """One model's labels and scores. The library's own counters would take a tenth of a batch."""

    def __init__(self) -> None:
        self.labels: dict[str | None, int] = {}
        self.buckets, self.sum = [0] * (len(_SCORES) + 1), 0.0

    def count(self, results: list[Result]) -> None:
        for result in results:
            self.labels[result.label] += 1
            self.buckets[bisect_left(_SCORES, result.score)] += 1
            self.sum += result.score
            if isinstance(result, MultiResult):
                for label in result.labels[1:]:
                    self.labels[label] += 1


class Metrics(Collector):
    """One server's metrics. They are not global, so that a process can hold several apps."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def histogram(name: str, meaning: str, bins: tuple[float, ...], *labels: str) -> Histogram:
            return Histogram(
                name, meaning, ["model", *labels], "fenlei", "", "", registry, buckets=bins
            )

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, ["model", *labels], "fenlei", registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(name, meaning, labels, "fenlei", registry=registry)

        self.requests = histogram(
            "request_duration_seconds", "Time to answer", _SECONDS, "route", "status"
        )
        self.waits = histogram("queue_duration_seconds", "Longest wait in a batch", _SECONDS)
        self.runs = histogram("inference_duration_seconds", "Time to run a batch", _SECONDS)
        self.batch_size = histogram("batch_size", "Windows in a batch", _SIZES)
        self.answers: dict[str, _Answers] = defaultdict(_Answers)
        self.tokens = counter("tokens", "Words read, by whether the model knows them", "known")
        self.escalated = counter("escalated", "Texts that a cascade sent to its second engine")
        self.queue_size = gauge("queue_size", "Requests admitted and not yet answered")
        self.info = gauge("model_info", "1 for each loaded model", "model", "version", "device")
        self.engine_up = gauge("engine_up", "1 while the model can run", "model", "device")
        self.failed = gauge("model_load_failed", "1 while a folder fails", "model", "reason")

    def remove_model(self, name: str) -> None:
        for family in (self.waits, self.runs, self.batch_size, self.tokens, self.escalated):
            family.remove_by_labels({"model": name})
        del self.answers[name]

    def collect(self) -> Iterator[Metric]:
        """Leave out the `_created` series, whose switch in prometheus-client is global."""
        for family in self._registry.collect():
            family.samples = [each for each in family.samples if not each.name.endswith("_created")]
            yield family
        scores = HistogramMetricFamily(
            "fenlei_score", "Score of each text's label", labels=["model"]
        )
        labels = CounterMetricFamily(
            "fenlei_predictions", "Labels given; empty for none", labels=["model", "label"]
        )
        bounds = [*(str(float(bound)) for bound in _SCORES), "+Inf"]
        for name, own in self.answers.items():
            scores.add_metric([name], [*zip(bounds, accumulate(own.buckets), strict=True)], own.sum)
            for label, count in own.labels.items():
                labels.add_metric([name, label or ""], count)
        yield from (scores, labels)


class ModelMetrics:
    """The series of one model's name, which continue when its version changes."""

    def __init__(self, metrics: Metrics, model: Classifier) -> None:
        name = model.name
        self._waits, self._runs = metrics.waits.labels(name), metrics.runs.labels(name)
        self._batch_size = metrics.batch_size.labels(name)
        self._known = metrics.tokens.labels(name, "true")
        self._unknown = metrics.tokens.labels(name, "false")
        answers = metrics.answers[name]
        answers.labels = dict.fromkeys([*model.labels, None], 0) | answers.labels
        self.count_results = answers.count
        self.escalated = metrics.escalated.labels(name)

    def count_batch(self, windows: int, waited: float, seconds: float) -> None:
        self._batch_size.observe(windows)
        self._waits.observe(waited)
        self._runs.observe(seconds)

    def count_words(self, known: int, unknown: int) -> None:
        self._known.inc(known)
        self._unknown.inc(unknown)
