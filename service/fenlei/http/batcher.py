"""Joins waiting small requests into batches, with no timer."""

import asyncio
from collections import defaultdict, deque
from time import perf_counter

from fenlei.classifier import Classifier
from fenlei.http.metrics import ModelMetrics
from fenlei.http.running import Runner
from fenlei.inference.options import Options
from fenlei.results import Result

# A request's texts, question and size, when it came, and where its results go.
_Waiting = tuple[list[str], Options, int, float, asyncio.Future[list[Result]]]
_FULL_CROWD = 64
_LONGEST_STINT = 0.02  # seconds


class Batcher:
    """Runs one batch at a time. What arrives meanwhile is the next batch."""

    def __init__(self, model: Classifier, metrics: ModelMetrics, most_characters: int) -> None:
        self._model = model
        self._metrics = metrics
        self._count_words = metrics.count_words
        self._most_characters = most_characters
        self._runner = Runner(model.engines[0], metrics)
        self._waiting: deque[_Waiting] = deque()
        self._draining: asyncio.Task[None] | None = None

    def submit(
        self, texts: list[str], question: Options, size: int
    ) -> asyncio.Future[list[Result]]:
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._waiting.append((texts, question, size, perf_counter(), future))
        if self._draining is None:
            # It starts once the other requests that are ready have joined the queue.
            self._draining = loop.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        paused_at = self._waiting[0][3]
        try:
            while self._waiting:
                await self._let_others_join()
                # As long as the rest of the loop has just had, or refusals would crowd out answers.
                now = perf_counter()
                deadline = now + min(now - paused_at, _LONGEST_STINT)
                while True:
                    for question, batch in self._take().items():
                        await self._answer(question, batch)
                    if not self._waiting or (paused_at := perf_counter()) > deadline:
                        break
                if self._waiting:
                    await asyncio.sleep(0)
        finally:
            self._draining = None

    async def _let_others_join(self) -> None:
        """In a crowd, more are being read even now, and a larger batch costs each of them less."""
        count = 1
        while count < len(self._waiting) < _FULL_CROWD:
            count = len(self._waiting)
            for _ in range(2):  # One round reads a request, and the next brings it here.
                await asyncio.sleep(0)

    def _take(self) -> dict[Options, list[_Waiting]]:
        batches, room = defaultdict(list), self._most_characters
        while self._waiting and room > 0:
            _, question, size, _, future = waiting = self._waiting.popleft()
            if not future.done():  # Else its caller has hung up.
                batches[question].append(waiting)
                room -= size
        return batches

    async def _answer(self, question: Options, batch: list[_Waiting]) -> None:
        texts = [text for waiting in batch for text in waiting[0]]
        try:
            results = await self._work(texts, question, since=batch[0][3])
        except Exception as error:
            if len(batch) > 1:
                for waiting in batch:  # Alone, so that only the one at fault fails.
                    await self._answer(question, [waiting])
            elif not (future := batch[0][4]).done():
                future.set_exception(error)
            return
        self._metrics.count_results(results)
        end = 0
        for own, _, _, _, future in batch:
            start, end = end, end + len(own)
            if not future.done():
                future.set_result(results[start:end])

    async def _work(self, texts: list[str], question: Options, since: float) -> list[Result]:
        steps, outputs = self._model.steps(texts, question, self._count_words), None
        try:
            while True:
                run = steps.send(outputs)
                outputs = run and await self._runner.run(run, since, may_inline=True)
        except StopIteration as end:
            results: list[Result] = end.value
            return results
