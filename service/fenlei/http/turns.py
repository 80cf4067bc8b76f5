"""Works on large requests a little at a time, so that small ones pass between their turns."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from time import perf_counter
from typing import TypeVar

import numpy as np

from fenlei.classifier import Classifier, Steps
from fenlei.http.metrics import ModelMetrics
from fenlei.http.running import Runner
from fenlei.inference.engine import Outputs, Run
from fenlei.inference.options import Options
from fenlei.results import Result
from fenlei.tokenizer.windows import slice_by_length, slice_texts

_T = TypeVar("_T")
# A turn lasts this share of the time that others have just had, within these bounds.
_TURN_SHARE, _SHORTEST_TURN, _LONGEST_TURN = 0.25, 0.002, 0.02
# While the engine has one slice, the event loop prepares the next.
_SLICES_AT_ONCE = 3


class Turn:
    """All models share one: the event loop takes one step of large work at a time."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    @asynccontextmanager
    async def take(self) -> AsyncIterator[float]:
        """Gives the time at which the turn ends."""
        async with self._lock:
            started = perf_counter()
            for _ in range(2):
                await asyncio.sleep(0)
            now = perf_counter()
            yield now + min(_LONGEST_TURN, max(_SHORTEST_TURN, _TURN_SHARE * (now - started)))


class Turns:
    def __init__(self, model: Classifier, metrics: ModelMetrics, turn: Turn) -> None:
        self._model = model
        self._metrics = metrics
        self._count_words = metrics.count_words
        self._turn = turn
        self._runner = Runner(model.engines[0], metrics)
        self._share = model.engines[0].slice_characters // 2

    async def answer(
        self, texts: list[str], question: Options, finish: Callable[[list[Result]], _T]
    ) -> list[_T]:
        """What `finish` makes of each slice's results, which need not be kept."""
        # One slice is tokenized at a time, so that the engine has the first one early.
        tokenizing = asyncio.Lock()
        if len(slices := slice_texts(texts, self._share)) == 1:
            return [await self._work(texts, question, finish, tokenizing)]
        finished, started = [], deque[asyncio.Task[_T]]()
        try:
            for part in slices:
                started.append(asyncio.create_task(self._work(part, question, finish, tokenizing)))
                if len(started) == _SLICES_AT_ONCE:
                    finished.append(await started.popleft())
            return finished + await asyncio.gather(*started)
        finally:
            for task in started:
                task.cancel()

    async def _work(
        self,
        texts: list[str],
        question: Options,
        finish: Callable[[list[Result]], _T],
        tokenizing: asyncio.Lock,
    ) -> _T:
        steps = self._model.steps(texts, question, self._count_words)
        async with tokenizing:
            outcome = await self._advance(steps, None)
        while isinstance(outcome, Run):
            outcome = await self._advance(steps, await self._run_in_shares(outcome))
        self._metrics.count_results(outcome)
        return finish(outcome)

    async def _advance(
        self, steps: Steps[list[Result]], outputs: Outputs | None
    ) -> Run | list[Result]:
        """To the engine's next run, or to the end."""
        while True:
            async with self._turn.take() as deadline:
                try:
                    run, outputs = steps.send(outputs), None
                    while run is None and perf_counter() < deadline:
                        run = next(steps)
                except StopIteration as end:
                    results: list[Result] = end.value
                    return results
            if run is not None:
                return run

    async def _run_in_shares(self, run: Run) -> Outputs:
        """Between two shares, other large requests have theirs."""
        parts = [
            await self._runner.run(
                Run(run.job, run.windows[own], run.targets[own]), perf_counter(), may_inline=False
            )
            for own in slice_by_length(list(map(len, run.windows)), self._share) or [slice(0)]
        ]
        details = [each for part in parts for each in part.details]
        return Outputs(np.concatenate([part.logits for part in parts]), details)
