"""Joins the windows of waiting requests into batches, with no timer."""

import asyncio
from collections import deque
from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple

from fenlei.classifier import Scored, regroup
from fenlei.engine import Window
from fenlei.http.metrics import ModelMetrics

# Handing a batch to a thread costs as much as a small batch, so one that should take
# less than this runs on the event loop.
_INLINE_SECONDS = 0.003
# What a run costs before its first token, in tokens.
_RUN_OVERHEAD = 64


class _Waiting(NamedTuple):
    windows: list[Window]
    top_k: int
    since: float
    future: asyncio.Future[list[Scored]]


class Batcher:
    """Runs one batch at a time. What arrives meanwhile is the next batch."""

    def __init__(
        self,
        score: Callable[[list[Window], int], list[Scored]],
        most_tokens: int,
        metrics: ModelMetrics,
    ) -> None:
        self._score = score
        self._most_tokens = most_tokens
        self._metrics = metrics
        self._waiting: deque[_Waiting] = deque()
        self._draining: asyncio.Task[None] | None = None
        self._seconds_per_token = 0.0

    def submit(self, windows: list[Window], top_k: int) -> asyncio.Future[list[Scored]]:
        """Queue windows that stay together; a caller with many sends them a share at a time."""
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._waiting.append(_Waiting(windows, top_k, perf_counter(), future))
        if self._draining is None:
            # It starts once the other requests that are ready have joined the queue.
            self._draining = loop.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        try:
            while self._waiting:
                await self._answer(*self._take())
                if self._waiting:
                    await asyncio.sleep(0)
        finally:
            self._draining = None

    def _take(self) -> tuple[list[_Waiting], int]:
        batch, tokens = [], 0
        while self._waiting and tokens < self._most_tokens:
            waiting = self._waiting.popleft()
            batch.append(waiting)
            tokens += sum(map(len, waiting.windows))
        return batch, tokens

    async def _answer(self, batch: list[_Waiting], tokens: int) -> None:
        owned, top_ks, since, futures = zip(*batch, strict=True)
        windows = [window for own in owned for window in own]
        started = perf_counter()
        try:
            if (tokens + _RUN_OVERHEAD) * self._seconds_per_token < _INLINE_SECONDS:
                scored, seconds = self._timed_score(windows, max(top_ks))
            else:
                scored, seconds = await asyncio.to_thread(self._timed_score, windows, max(top_ks))
        except Exception as error:
            if len(batch) > 1:
                for waiting in batch:  # Alone, so that only the one at fault fails.
                    await self._answer([waiting], sum(map(len, waiting.windows)))
            elif not futures[0].done():
                futures[0].set_exception(error)
            return
        self._seconds_per_token = seconds / (tokens + _RUN_OVERHEAD)
        self._metrics.queue_duration.observe(started - since[0])
        self._metrics.inference_duration.observe(seconds)
        self._metrics.batch_size.observe(len(windows))
        for future, own in zip(futures, regroup(scored, owned), strict=True):
            if not future.done():
                future.set_result(own)

    def _timed_score(self, windows: list[Window], top_k: int) -> tuple[list[Scored], float]:
        started = perf_counter()
        return self._score(windows, top_k), perf_counter() - started
