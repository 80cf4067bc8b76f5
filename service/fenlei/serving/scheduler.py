"""Takes the texts of all requests through their models, on the event loop.

A task is one call of `Classifier.steps`. Small requests with equal options are merged into one
task, and a large request is cut into several. The scheduler advances the tasks in short turns, so
that the event loop stays free for I/O. A task that needs an engine waits in that engine's queue.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any

from fenlei.inference.engine import Outputs, Run
from fenlei.inference.options import Options
from fenlei.inference.stages import EarlyResults, Steps
from fenlei.results import Result
from fenlei.serving.admission import Admission
from fenlei.serving.batching import LARGE_SHARE, Clock, Entry
from fenlei.serving.registry import ServedModel
from fenlei.tokenizer import PIECE_CHARACTERS
from fenlei.tokenizer.windows import TEXT_OVERHEAD, slice_texts

type _Render[T] = Callable[[list[Result]], T]

# A request of up to this many characters is small.
SMALL_REQUEST = PIECE_CHARACTERS
# The fixed cost of a request, in characters.
_REQUEST_OVERHEAD = 100
# Waiting for more small requests gains nothing once this many have arrived.
_ENOUGH_ARRIVALS = 64
# While the engine runs one slice of a large request, the event loop prepares the next.
_SLICES_AT_ONCE = 3
_SHORTEST_TURN, _LONGEST_TURN = 0.002, 0.02  # seconds
# Small requests may take this many times as long as the event loop just spent on other work.
# Otherwise, under overload, sending refusals would starve inference.
_SMALL_TURN_FACTOR = 3


# A small request, or a slice of a large one: its texts, how to render their results, and the
# future that receives the rendered results.
_Part = tuple[list[str], _Render[Any], asyncio.Future[Any]]


class _Task:
    def __init__(self, model: ServedModel, options: Options, is_small: bool, now: float) -> None:
        self.model, self.options, self.is_small, self.waiting_since = model, options, is_small, now
        self.parts: list[_Part] = []
        self.size = 0
        # What the task counts for in the model's backlog, until it has passed the first engine.
        self.cost = 0
        self.steps: Steps[list[Result]] | None = None
        self.outcome: Outputs | Exception | None = None
        self.tokenized, self.passed_first_engine = asyncio.Event(), asyncio.Event()

    def add(self, part: _Part, size: int) -> None:
        cost = _REQUEST_OVERHEAD + size * (2 if self.options.job == "attention" else 1)
        self.parts.append(part)
        self.size += size
        self.cost += cost
        self.model.backlog.add(cost, self.is_small)

    def is_wanted(self) -> bool:
        """A task is dropped once each of its callers has been answered or has hung up."""
        return any(not future.done() for _, _, future in self.parts)

    def deliver(self, results: Sequence[Result | None]) -> None:
        """Answer every part for whose texts all results are there."""
        end, delivered = 0, []
        for texts, render, future in self.parts:
            start, end = end, end + len(texts)
            own: Any = results[start:end]
            if not future.done() and all(own):
                future.set_result(render(own))
                delivered += own
        self.model.metrics.count_results(delivered)

    def leave_backlog(self, is_done: bool, next_run: Run | None = None) -> None:
        if self.cost:
            self.model.backlog.remove(self.cost, self.is_small)
            if is_done:
                self.model.backlog.measure(self.cost, self.is_small, next_run)
        self.cost = 0
        self.tokenized.set()
        self.passed_first_engine.set()


class Scheduler:
    def __init__(self, admission: Admission, clock: Clock = perf_counter) -> None:
        self._admission, self._clock = admission, clock
        # The tasks that can be advanced.
        self._small: deque[_Task] = deque()
        self._large: deque[_Task] = deque()
        # The tasks that have not started, and which further small requests can join.
        self._joinable: dict[tuple[ServedModel, Options], _Task] = {}
        self._arrivals = 0
        self._worker: asyncio.Task[None] | None = None

    async def answer[T](
        self, model: ServedModel, texts: list[str], options: Options, render: _Render[T]
    ) -> list[T]:
        """Return what `render` makes of each slice's results. Cancelling drops the work."""
        size = _size_of(texts)
        self._admission.admit(model.backlog, size, size <= SMALL_REQUEST)
        try:
            if size > SMALL_REQUEST:
                return await self._answer_in_slices(model, texts, options, render)
            future = asyncio.get_running_loop().create_future()
            self._merge(model, options, (texts, render, future), size)
            return [await future]
        finally:
            self._admission.release(size)

    def _merge(self, model: ServedModel, options: Options, part: _Part, size: int) -> None:
        task = self._joinable.get((model, options))
        if task is None or task.size >= model.slice_characters // 8:
            task = self._joinable[model, options] = _Task(model, options, True, self._clock())
            self._schedule(task)
        task.add(part, size)
        self._arrivals += 1

    async def _answer_in_slices[T](
        self, model: ServedModel, texts: list[str], options: Options, render: _Render[T]
    ) -> list[T]:
        tasks, futures = [], []
        for own in slice_texts(texts, model.slice_characters // 2):
            futures.append(asyncio.get_running_loop().create_future())
            tasks.append(_Task(model, options, False, self._clock()))
            tasks[-1].add((own, render, futures[-1]), _size_of(own))
        try:
            for at, task in enumerate(tasks):
                if at >= _SLICES_AT_ONCE:
                    await tasks[at - _SLICES_AT_ONCE].passed_first_engine.wait()
                self._schedule(task)
                await task.tokenized.wait()
            return [await future for future in futures]
        finally:
            for task, future in zip(tasks, futures, strict=True):
                future.cancel()
                task.leave_backlog(is_done=False)

    def _schedule(self, task: _Task, outcome: Outputs | Exception | None = None) -> None:
        task.outcome = outcome
        if task.is_small and task.steps:  # It is older than those that have not started.
            self._small.appendleft(task)
        else:
            (self._small if task.is_small else self._large).append(task)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work(self._clock()))

    async def _work(self, idle_since: float) -> None:
        """Alternate between small tasks, large tasks and the event loop's other work."""
        small_ended = large_ended = idle_since
        while self._small or self._large:
            if self._small:
                await self._wait_for_arrivals()
                self._take_turn(self._small, _SMALL_TURN_FACTOR * (self._clock() - small_ended))
                small_ended = self._clock()
                if self._small or self._large:
                    await asyncio.sleep(0)  # The replies are sent.
            if self._large:
                others = self._clock() - large_ended
                self._take_turn(self._large, others * LARGE_SHARE / (1 - LARGE_SHARE))
                small_ended = large_ended = self._clock()
                await _let_requests_in()

    async def _wait_for_arrivals(self) -> None:
        """While requests keep arriving, let them join: a larger batch costs each of them less."""
        seen = 1
        while seen < self._arrivals < _ENOUGH_ARRIVALS:
            seen = self._arrivals
            await _let_requests_in()
        self._arrivals = 0

    def _take_turn(self, tasks: deque[_Task], seconds: float) -> None:
        deadline = self._clock() + min(max(seconds, _SHORTEST_TURN), _LONGEST_TURN)
        while tasks and self._clock() < deadline:
            task = tasks.popleft()
            try:
                if self._advance(task, deadline):  # Large tasks take turns; small ones keep order.
                    (tasks.appendleft if task.is_small else tasks.append)(task)
            except Exception as error:
                self._fail(task, error)

    def _advance(self, task: _Task, deadline: float) -> bool:
        """Drive the task's steps. Return True if it has only paused, because the turn is over."""
        if self._joinable.get(key := (task.model, task.options)) is task:
            del self._joinable[key]
        if not task.is_wanted():
            task.leave_backlog(is_done=False)
            return False
        outputs, task.outcome = task.outcome, None
        if isinstance(outputs, Exception):
            raise outputs
        model = task.model
        if task.steps is None:
            task.parts = [part for part in task.parts if not part[2].done()]
            texts = [text for own, _, _ in task.parts for text in own]
            task.steps = model.classifier.steps(texts, task.options, model.metrics.count_words)
        while True:
            try:
                step, outputs = task.steps.send(outputs), None
            except StopIteration as end:
                task.deliver(end.value)
                task.leave_backlog(is_done=True)
                return False
            if step is None:
                if self._clock() >= deadline:
                    return True
            elif isinstance(step, EarlyResults):
                model.metrics.escalated.inc(sum(result is None for result in step.results))
                task.deliver(step.results)
            elif (outputs := self._run(task, step)) is None:
                return False

    def _run(self, task: _Task, run: Run) -> Outputs | None:
        """Return the outputs of a short run at once. Put any other run in its engine's queue."""
        queue = task.model.queues[run.engine]
        if not run.windows or (task.is_small and not run.engine and queue.can_run_inline(run)):
            return queue.run_now(run, task.waiting_since)
        task.tokenized.set()
        if run.engine:
            task.leave_backlog(is_done=True, next_run=run)
        resume = partial(self._resume_from_thread, asyncio.get_running_loop(), task)
        queue.put(Entry(run, task.is_small, task.is_wanted, resume, self._clock()))
        return None

    def _resume_from_thread(
        self, loop: asyncio.AbstractEventLoop, task: _Task, outcome: Outputs | Exception | None
    ) -> None:
        with suppress(RuntimeError):  # The event loop has closed.
            loop.call_soon_threadsafe(self._schedule, task, outcome)

    def _fail(self, task: _Task, error: Exception) -> None:
        """Retry merged requests one by one, so that only the one at fault fails."""
        task.leave_backlog(is_done=False)
        for texts, render, future in task.parts:
            if future.done():
                continue
            if len(task.parts) == 1:
                future.set_exception(error)
            else:
                alone = _Task(task.model, task.options, task.is_small, self._clock())
                alone.add((texts, render, future), _size_of(texts))
                self._schedule(alone)


def _size_of(texts: list[str]) -> int:
    return sum(map(len, texts)) + TEXT_OVERHEAD * len(texts)


async def _let_requests_in() -> None:
    """One round of the event loop reads requests, and the next brings them to the scheduler."""
    await asyncio.sleep(0)
    await asyncio.sleep(0)
