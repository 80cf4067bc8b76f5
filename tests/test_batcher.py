import asyncio
import random
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fenlei.engine import group_by_length
from fenlei.http.batcher import Batcher
from fenlei.http.metrics import Metrics, ModelMetrics
from fenlei.http.schemas import ClassifyRequest
from fenlei.http.served import ServedModel


@pytest.fixture
def batches():
    return []


@pytest.fixture
def batcher(model, batches):
    """The real model, with a note of each batch and of the thread that ran it."""

    def score(windows, top_k):
        batches.append((len(windows), threading.current_thread()))
        return model.score("classify", windows, top_k)

    return Batcher(score, 100, ModelMetrics(Metrics(), model))


def test_a_lone_request_runs_at_once_and_a_crowd_is_batched_within_the_budget(batcher, batches):
    async def scenario():
        lone = batcher.submit([[2]], 1)
        await asyncio.sleep(0)
        assert lone.done()
        await asyncio.gather(*(batcher.submit([[2] * 10], 1) for _ in range(25)))

    asyncio.run(scenario())
    assert [size for size, _ in batches] == [1, 10, 10, 5]


def test_a_slow_batch_runs_off_the_event_loop(batcher, batches):
    async def scenario():
        await batcher.submit([[2]], 1)
        await batcher.submit([[2] * 64] * 2000, 1)

    asyncio.run(scenario())
    assert [thread is threading.main_thread() for _, thread in batches] == [True, False]


def test_only_the_request_at_fault_fails(batcher, model):
    chooser = random.Random(0)
    requests = [[[chooser.randrange(1, 20) for _ in range(n)]] for n in range(1, 30)]
    requests[7] = [[10**9]]

    async def scenario():
        futures = [batcher.submit(windows, 3) for windows in requests]
        futures[3].cancel()
        return await asyncio.gather(*futures, return_exceptions=True)

    for position, answer in enumerate(asyncio.run(scenario())):
        if position in (3, 7):
            assert isinstance(answer, BaseException)
        else:
            expected = model.score("classify", requests[position], 3)
            assert answer[0][2] == pytest.approx(expected[0][2], abs=1e-5)


def test_short_requests_pass_a_long_one(model):
    async def scenario():
        served = ServedModel(model, Metrics())

        def ask(text):
            return served.answer("classify", ClassifyRequest(text=text), [text], len(text))

        long, passed = asyncio.ensure_future(ask("soup " * 40_000)), 0
        while not long.done():
            await ask("soup")
            passed += 1
        return passed

    assert asyncio.run(scenario()) >= 30


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(1, 64), max_size=200))
def test_groups_hold_every_window_once_within_their_bounds(lengths):
    groups = list(group_by_length(lengths, most_tokens=256, most_padding=20))
    assert sorted(at for group in groups for at in group) == list(range(len(lengths)))
    for group in groups:
        own = [lengths[at] for at in group]
        assert len(own) * max(own) <= min(256, sum(own) + 20)
