"""One engine's queue, and the threads that run the waiting windows in batches."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple, get_args

import numpy as np

from fenlei.bundle import Job
from fenlei.inference.engine import Engine, Outputs, Run
from fenlei.serving.metrics import ModelMetrics

Clock = Callable[[], float]

# While large requests wait, they get at least this share of each batch and of the event loop.
LARGE_SHARE = 0.25
# A shorter run stays on the event loop, since handing it over costs more than waiting for it.
_INLINE_SECONDS = 0.005
# The fixed cost of a run, in tokens.
_RUN_OVERHEAD = 24
# Until an engine has been measured, a full batch is assumed to take this long.
_FIRST_BATCH_SECONDS = 0.06


class MovingRatio:
    """The ratio of two sums, over about the last `memory` units of the denominator."""

    def __init__(self, numerator: float, denominator: float, memory: float = 1) -> None:
        self._numerator, self._denominator, self._memory = numerator, denominator, memory
        self.value = numerator / denominator

    def add(self, numerator: float, denominator: float) -> None:
        decay = 1 + denominator / self._memory
        self._numerator = self._numerator / decay + numerator
        self._denominator = self._denominator / decay + denominator
        self.value = self._numerator / self._denominator


@dataclass(slots=True)
class Entry:
    """A run in the queue. Both of its functions are called from the engine's threads."""

    run: Run
    is_small: bool
    is_wanted: Callable[[], bool]
    # Receives the run's outputs, its error, or None if it was no longer wanted.
    deliver: Callable[[Outputs | Exception | None], None]
    waiting_since: float
    windows_taken: int = 0
    windows_done: int = 0
    # The outputs of each share, by its first window.
    outputs: dict[int, Outputs] = field(default_factory=dict)
    error: Exception | None = None


class _Share(NamedTuple):
    """The windows of one entry that are in a batch."""

    entry: Entry
    span: slice


class EngineQueue:
    """There is no timer: whatever waits when a thread becomes free is its next batch."""

    def __init__(self, engine: Engine, metrics: ModelMetrics, clock: Clock) -> None:
        self._engine, self._metrics, self._clock = engine, metrics, clock
        self._threads = ThreadPoolExecutor(engine.thread_count, "engine")
        # Guards the entries and the counts. No thread holds it while it runs a batch.
        self._lock = threading.Lock()
        self._small: deque[Entry] = deque()
        self._large: deque[Entry] = deque()
        self._working = 0
        # The tokens that wait or are running, by job and by whether their request is small.
        self._tokens = dict.fromkeys(product(get_args(Job), (True, False)), 0)
        self._latest_seconds_per_token: dict[Job, float] = {}
        # Of all threads together.
        self.tokens_per_second = {
            job: MovingRatio(engine.max_batch_tokens, _FIRST_BATCH_SECONDS) for job in get_args(Job)
        }

    def put(self, entry: Entry) -> None:
        with self._lock:
            self._count(entry, entry.run.windows, +1)
            (self._small if entry.is_small else self._large).append(entry)
            self._start_thread()

    def expected_wait(self, is_small: bool) -> float:
        """Return the seconds of work that a new request would find ahead of it."""
        seconds = 0.0
        for job, rate in self.tokens_per_second.items():
            tokens = self._tokens[job, True] + (0 if is_small else self._tokens[job, False])
            seconds += tokens / rate.value
        return seconds

    def can_run_inline(self, run: Run) -> bool:
        """Whether the run is short enough for the event loop. A busy GPU gains more by batching."""
        if self._small or (self._engine.device != "cpu" and self.expected_wait(is_small=False)):
            return False
        tokens = sum(map(len, run.windows)) + _RUN_OVERHEAD
        seconds = tokens * self._latest_seconds_per_token.get(run.job, 1)
        return seconds < _INLINE_SECONDS and tokens <= self._engine.max_batch_tokens

    def run_now(self, run: Run, waiting_since: float) -> Outputs:
        started = self._clock()
        outputs = self._engine.run(run, may_share=False)
        if tokens := sum(map(len, run.windows)):
            seconds = self._clock() - started
            self._latest_seconds_per_token[run.job] = seconds / (tokens + _RUN_OVERHEAD)
            self.tokens_per_second[run.job].add(tokens, seconds / (self._working or 1))
            self._metrics.count_batch(len(run.windows), started - waiting_since, seconds)
        return outputs

    def _start_thread(self) -> None:
        if self._working < self._engine.thread_count and (self._small or self._large):
            self._threads.submit(self._run_until_empty)
            self._working += 1

    def _run_until_empty(self) -> None:
        batch: list[_Share] = []
        while batch := self._exchange(batch):
            for job in {entry.run.job for entry, _ in batch}:
                self._run_batch([share for share in batch if share.entry.run.job == job])

    def _exchange(self, finished: list[_Share]) -> list[_Share]:
        """Hand in a batch and take the next. A thread that gets none must stop."""
        with self._lock:
            for entry, span in finished:
                self._count(entry, entry.run.windows[span], -1)
                entry.waiting_since = self._clock()
                entry.windows_done += span.stop - span.start
                if entry.windows_done == len(entry.run.windows):
                    entry.deliver(entry.error or _concatenate(entry.outputs))
            if batch := self._next_batch():
                self._start_thread()
            else:
                self._working -= 1
            return batch

    def _next_batch(self) -> list[_Share]:
        """Take small requests in order of arrival, then fill up from the large ones in turn."""
        budget = self._engine.max_batch_tokens
        reserved = int(budget * LARGE_SHARE) if self._large else 0
        small, tokens = self._take(self._small, budget - reserved)
        large, _ = self._take(self._large, max(budget - tokens, reserved))
        if large and self._large and large[-1].entry is self._large[0]:
            self._large.rotate(-1)
        return small + large

    def _take(self, entries: deque[Entry], budget: int) -> tuple[list[_Share], int]:
        """Take windows up to the budget, and count their tokens. The first window always fits."""
        shares, tokens = [], 0
        while entries and tokens < budget:
            entry = entries[0]
            windows, start = entry.run.windows, entry.windows_taken
            if not entry.is_wanted():
                self._count(entries.popleft(), windows[start:], -1)
                entry.deliver(None)
                continue
            end = start
            while end < len(windows) and (not tokens or tokens + len(windows[end]) <= budget):
                tokens += len(windows[end])
                end += 1
            if end > start:
                shares.append(_Share(entry, slice(start, end)))
            entry.windows_taken = end
            if end < len(windows):
                break
            entries.popleft()
        return shares, tokens

    def _run_batch(self, batch: list[_Share]) -> None:
        run = batch[0].entry.run._replace(
            windows=[window for entry, span in batch for window in entry.run.windows[span]],
            targets=[target for entry, span in batch for target in entry.run.targets[span]],
        )
        try:
            outputs = self.run_now(run, min(entry.waiting_since for entry, _ in batch))
        except Exception as error:
            if len(batch) == 1:
                batch[0].entry.error = error
            else:  # Run each share alone, so that only the one at fault fails.
                for share in batch:
                    self._run_batch([share])
            return
        end = 0
        for entry, span in batch:
            own = slice(end, end := end + span.stop - span.start)
            entry.outputs[span.start] = Outputs(outputs.logits[own], outputs.details[own])

    def _count(self, entry: Entry, windows: list[list[int]], sign: int) -> None:
        self._tokens[entry.run.job, entry.is_small] += sign * sum(map(len, windows))


def _concatenate(shares: dict[int, Outputs]) -> Outputs:
    parts = [shares[start] for start in sorted(shares)]
    details = [each for part in parts for each in part.details]
    return Outputs(np.concatenate([part.logits for part in parts]), details)
