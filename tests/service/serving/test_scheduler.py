"""The scheduler, with fake engines and a clock that only they advance.

A fake text is a list of numbers, such as "3 3 3". Each number is one window of that many tokens.
A cascade sends the texts that end with "?" on to its second engine.
"""

import asyncio
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from fenlei.inference.engine import Outputs, Run
from fenlei.inference.options import Options
from fenlei.inference.stages import EarlyResults
from fenlei.results import Result
from fenlei.serving.admission import Admission
from fenlei.serving.metrics import Metrics
from fenlei.serving.registry import ServedModel
from fenlei.serving.scheduler import Scheduler
from fenlei.serving.settings import Settings

UNLUCKY = 13  # An engine fails on a window of this length.
LARGE = " " * 3000  # Padding that makes a request large.


class FakeEngine:
    device, slice_characters, thread_count = "cpu", 32768, 1

    def __init__(self, clock, tokens_per_second, max_batch_tokens):
        self.clock, self.speed, self.max_batch_tokens = clock, tokens_per_second, max_batch_tokens
        self.batches, self.threads = [], []
        self.gate = threading.Event()
        self.gate.set()

    def run(self, run, may_share):
        lengths = list(map(len, run.windows))
        self.batches.append(lengths)
        self.threads.append(threading.current_thread())
        assert self.gate.wait(30)
        if UNLUCKY in lengths:
            raise ValueError("unlucky")
        self.clock.now += sum(lengths) / self.speed
        return Outputs(np.array(lengths, np.float32).reshape(-1, 1), [])

    async def hold(self, request):
        """Start a request and keep the engine busy with it until `gate` is set."""
        self.gate.clear()
        count = len(self.batches)
        started = request()
        await until(lambda: len(self.batches) > count)
        return started


class FakeModel:
    name, version, labels = "fake", "1", ("first", "second")

    def __init__(self, engines):
        self.engines, self.tokenized = engines, []

    def steps(self, texts, options, count_words):
        self.tokenized.append(texts)
        results = yield from self._score(texts, 0)
        if unsure := [text for text in texts if text.endswith("?")]:
            yield EarlyResults(
                [
                    None if text in unsure else each
                    for text, each in zip(texts, results, strict=True)
                ]
            )
            later = iter((yield from self._score(unsure, 1)))
            return [next(later) if t in unsure else r for t, r in zip(texts, results, strict=True)]
        return results

    def _score(self, texts, engine):
        """A text's score is the sum of its windows' logits, which are their lengths."""
        split = [[[0] * int(each) for each in text.rstrip("?").split()] for text in texts]
        windows = [window for own in split for window in own]
        yield None
        outputs = yield Run("classify", windows, [-1] * len(windows), engine)
        logits = iter(outputs.logits[:, 0].tolist())
        return [
            Result(self.labels[engine], sum(next(logits) for _ in own), None, []) for own in split
        ]


class Server:
    def __init__(self, **settings):
        self.clock = clock = SimpleNamespace(now=0.0)
        self.fast, self.slow = FakeEngine(clock, 1e6, 1000), FakeEngine(clock, 8000, 512)
        self.fake = FakeModel([self.fast, self.slow])
        self.model = ServedModel(self.fake, Metrics(), lambda: clock.now)
        self.admission = Admission(Settings(**settings))
        self.scheduler = Scheduler(self.admission, lambda: clock.now)

    def ask(self, *texts, top_k=3):
        async def scores():
            slices = await self.scheduler.answer(self.model, [*texts], Options(top_k=top_k), list)
            return [result.score for results in slices for result in results]

        return asyncio.create_task(scores())

    async def assert_idle(self):
        await until(lambda: not any(queue.expected_wait(False) for queue in self.model.queues))
        await settle()
        assert self.admission.open_requests == 0
        assert (
            self.model.backlog.expected_wait(True) == self.model.backlog.expected_wait(False) == 0
        )


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.001)


async def settle():
    """Let the event loop do all that needs no engine's thread."""
    for _ in range(200):
        await asyncio.sleep(0)


def scenario(**settings):
    def decorate(test):
        def run():
            server = Server(**settings)

            async def main():
                try:
                    async with asyncio.timeout(60):
                        await test(server)
                finally:
                    server.fast.gate.set()
                    server.slow.gate.set()
                await server.assert_idle()

            asyncio.run(main())

        return run

    return decorate


def is_refused(request):
    return request.done() and request.exception() and request.exception().code == "overloaded"


@scenario()
async def test_requests_that_arrive_together_are_merged_if_their_options_are_equal(server):
    asked = [server.ask("1"), server.ask("2 2", "3"), server.ask("4", top_k=1), server.ask()]
    assert await asyncio.gather(*asked) == [[1], [4, 3], [4], []]
    assert server.fake.tokenized == [["1", "2 2", "3"], ["4"]]


@scenario()
async def test_only_a_run_that_is_known_to_be_short_stays_on_the_event_loop(server):
    for text in ("5", "5", "900 900 900 900", "5?", "5?"):
        await server.ask(text)
    is_inline = [each is threading.main_thread() for each in server.fast.threads]
    assert is_inline == [False, True, False, False, False, False, True, True]
    assert threading.main_thread() not in server.slow.threads


@scenario()
async def test_small_requests_go_first_in_a_batch_and_large_ones_fill_it_in_turn(server):
    first = await server.fast.hold(lambda: server.ask("100 " * 25 + LARGE))
    second, small = server.ask("200 " * 10 + LARGE), server.ask("50 50")
    await settle()
    server.fast.gate.set()
    assert await asyncio.gather(first, second, small) == [[2500], [2000], [100]]
    assert server.fast.batches[:3] == [[100] * 10, [50, 50] + [100] * 9, [200] * 5]
    assert max(map(sum, server.fast.batches)) == 1000


@scenario(max_wait=100)
async def test_small_requests_do_not_starve_a_large_one(server):
    large = await server.fast.hold(lambda: server.ask("10 " * 1000))
    small = server.ask("50 " * 200)
    await settle()
    server.fast.gate.set()
    await asyncio.gather(large, small)
    assert server.fast.batches[1] == [50] * 15 + [10] * 25


@scenario()
async def test_a_window_over_the_budget_still_runs_and_slices_keep_their_order(server):
    lengths = [1500, *range(14, 60)]
    assert await server.ask(*(f"{length}{LARGE}" for length in lengths)) == lengths
    assert len(server.fake.tokenized) > 3


@scenario()
async def test_each_thread_takes_its_own_batches_and_the_outputs_keep_their_order(server):
    server.slow.thread_count = 2
    server.model = ServedModel(server.fake, Metrics(), lambda: server.clock.now)
    run, last_has_run = server.slow.run, threading.Event()

    def run_the_first_last(batch, may_share):
        assert len(batch.windows[0]) != 300 or last_has_run.wait(30)
        outputs = run(batch, may_share)
        if len(batch.windows[0]) == 500:
            last_has_run.set()
        return outputs

    server.slow.run = run_the_first_last
    assert await server.ask("300?", "400?", "500?") == [300, 400, 500]
    assert server.slow.batches == [[400], [500], [300]]


@scenario()
async def test_only_the_request_at_fault_fails(server):
    texts = ["5", str(UNLUCKY), "6" + LARGE, f"7 {UNLUCKY}{LARGE}", "8?", "not a number"]
    outcomes = await asyncio.gather(*map(server.ask, texts), return_exceptions=True)
    assert outcomes[::2] == [[5], [6], [8]]
    assert all(isinstance(each, ValueError) for each in outcomes[1::2])


@scenario()
async def test_a_caller_who_leaves_before_tokenizing_is_skipped(server):
    gone, stays = server.ask("1"), server.ask("2")
    await asyncio.sleep(0)
    gone.cancel()
    assert await stays == [2]
    assert server.fake.tokenized == [["2"]]


@scenario()
async def test_the_rest_of_a_large_request_is_dropped_when_its_caller_leaves(server):
    gone = await server.fast.hold(lambda: server.ask(*["100 " * 2000] * 50))
    await settle()
    gone.cancel()
    await settle()
    server.fast.gate.set()
    await server.assert_idle()
    assert server.fast.batches == [[100] * 10]
    assert len(server.fake.tokenized) <= 3


@scenario()
async def test_the_slow_engine_skips_the_windows_of_a_caller_who_left(server):
    first = await server.slow.hold(lambda: server.ask("1?"))
    gone, merged = server.ask("2?"), server.ask("3")
    assert await merged == [3]
    gone.cancel()
    last = server.ask("4?")
    await settle()
    server.slow.gate.set()
    assert await asyncio.gather(first, last) == [[1], [4]]
    assert server.slow.batches == [[1], [4]]


@scenario()
async def test_early_results_never_wait_for_the_slow_engine(server):
    busy = await server.slow.hold(lambda: server.ask(*["500?"] * 200, "1" + LARGE))
    sure, unsure, mixed = server.ask("1", "2"), server.ask("3?"), server.ask("4", "5?")
    assert await sure == [1, 2]
    assert server.fake.tokenized[-1] == ["1", "2", "3?", "4", "5?"]
    assert not (busy.done() or unsure.done() or mixed.done())
    server.slow.gate.set()
    assert await asyncio.gather(unsure, mixed, busy) == [[3], [4, 5], [500] * 200 + [1]]
    assert server.slow.batches[1] == [3, 5, 500]


@pytest.mark.parametrize(("padding", "seconds"), [("", 0.5), (LARGE, 1)])
@pytest.mark.parametrize("speed", [2000, 8000])
def test_the_slow_queue_is_filled_to_the_longest_wait_at_its_measured_speed(
    padding, seconds, speed
):
    @scenario()
    async def check(server):
        server.slow.speed = speed
        await server.ask("500 " * 100 + "?")
        for _ in range(30):
            await server.ask(f"100{padding}?")
        admitted = [await server.slow.hold(lambda: server.ask(f"100{padding}?"))]
        while not is_refused(admitted[-1]):
            tokenized = len(server.fake.tokenized)
            admitted.append(server.ask(f"100{padding}?"))
            await until(lambda: len(server.fake.tokenized) > tokenized or admitted[-1].done())  # noqa: B023
            await until(lambda: not server.model.queues[0].expected_wait(False))
            await settle()
        admitted.pop()
        assert len(server.fake.tokenized) == tokenized
        assert len(admitted) * 100 / speed == pytest.approx(seconds, rel=0.2)
        server.slow.gate.set()
        assert await asyncio.gather(*admitted) == [[100]] * len(admitted)

    check()


@scenario()
async def test_a_burst_is_refused_by_what_it_will_send_to_the_slow_engine(server):
    for ending, fewest, most in (("", 60, 60), ("?", 15, 45)):
        for _ in range(300):  # The scheduler learns which share of the texts is sent on.
            await server.ask(f"200{' ' * 200}{ending}")
        burst = [server.ask(f"200{' ' * 200}{ending}") for _ in range(60)]
        await asyncio.wait(burst)
        assert fewest <= sum(not is_refused(each) for each in burst) <= most


@scenario()
async def test_small_requests_that_are_never_sent_on_do_not_let_large_ones_in(server):
    for _ in range(300):
        await server.ask(*["1" + " " * 150] * 10)
    burst = [server.ask(*["9" + " " * 100 + "?"] * 500) for _ in range(4)]
    await asyncio.wait(burst)
    assert sum(not is_refused(each) for each in burst) == 1


@scenario(max_wait=0)
async def test_large_requests_are_refused_while_small_ones_are_taken(server):
    first, second, small = server.ask("1" + LARGE * 50), server.ask("2" + LARGE), server.ask("3")
    assert await asyncio.gather(first, small) == [[1], [3]]
    assert is_refused(second)
