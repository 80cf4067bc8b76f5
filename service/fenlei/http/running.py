"""Runs one model's engine for the event loop."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

from fenlei.http.metrics import ModelMetrics
from fenlei.inference.engine import Engine, Outputs, Run

# Handing a batch to a thread costs as much as a small batch, so one that should take
# less than this runs on the event loop.
_INLINE_SECONDS = 0.003
# What a run costs before its first token, in tokens.
_RUN_OVERHEAD = 64


class Runner:
    """Each has a thread of its own, so that slow work elsewhere cannot hold it up."""

    def __init__(self, engine: Engine, metrics: ModelMetrics) -> None:
        self._engine = engine
        self._metrics = metrics
        self._thread = ThreadPoolExecutor(1, "engine")
        # For each job. Until it is known, no risk is taken with the loop.
        self._seconds_per_token: dict[str, float] = {}

    async def run(self, run: Run, since: float, may_inline: bool) -> Outputs:
        """`since` is when the work began to wait."""
        tokens = sum(map(len, run.windows)) + _RUN_OVERHEAD
        if may_inline and tokens * self._seconds_per_token.get(run.job, 1) < _INLINE_SECONDS:
            outputs, started, seconds = self._timed(run)
        else:
            loop = asyncio.get_running_loop()
            outputs, started, seconds = await loop.run_in_executor(self._thread, self._timed, run)
        if run.windows:
            self._seconds_per_token[run.job] = seconds / tokens
            self._metrics.queue_duration_seconds.observe(started - since)
            self._metrics.inference_duration_seconds.observe(seconds)
            self._metrics.batch_size.observe(len(run.windows))
        return outputs

    def _timed(self, run: Run) -> tuple[Outputs, float, float]:
        started = perf_counter()
        return self._engine.run(run), started, perf_counter() - started
