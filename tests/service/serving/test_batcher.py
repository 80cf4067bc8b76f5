import asyncio
import threading
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fenlei import Classifier
from fenlei.http.batcher import Batcher
from fenlei.http.errors import RequestError
from fenlei.http.metrics import ModelMetrics
from fenlei.http.models import LoadedModels
from fenlei.inference.engine import group_by_length
from fenlei.inference.options import Options
from tests.helpers.samples import make_reviews

TEXTS = [text for text, _ in make_reviews(30)] + ["", "???", "tasty soup " * 250]
PLAIN = Options()


@pytest.fixture
def watched(models_folder, monkeypatch):
    """A real model that notes each run and its thread, and cannot run the word `parcel`."""
    model = Classifier.load(models_folder / "mwmpcnn", "cpu", threads=1)
    real, model.runs = model.engines[0].run, []

    def run(work):
        model.runs.append((len(work.windows), threading.current_thread()))
        is_bad = model.encode("parcel") in work.windows
        return real(work._replace(windows=[[10**9]]) if is_bad else work)

    monkeypatch.setattr(model.engines[0], "run", run)
    return model


def served(model, max_wait=1):
    models = LoadedModels(max_wait)
    models.add(model)
    return models.served[model.name]


def test_a_crowd_is_batched_within_the_budget_and_those_who_left_are_skipped(watched):
    async def scenario():
        batcher = Batcher(watched, ModelMetrics(), 100)
        await batcher.submit(["soup"], PLAIN, 10)
        crowd = [batcher.submit(["soup"], PLAIN, 10) for _ in range(28)]
        for future in crowd[:3]:
            future.cancel()
        await asyncio.gather(*crowd[3:])

    asyncio.run(scenario())
    assert [size for size, _ in watched.runs] == [1, 10, 10, 5]


def test_a_slow_batch_runs_off_the_event_loop(watched):
    async def scenario():
        batcher = Batcher(watched, ModelMetrics(), 100)
        for texts in (["soup"], ["soup " * 64] * 2000):
            await batcher.submit(texts, PLAIN, 10)

    asyncio.run(scenario())
    assert watched.runs[-1][1] is not threading.main_thread()


def test_only_the_request_at_fault_fails(watched):
    async def scenario():
        batcher = Batcher(watched, ModelMetrics(), 1000)
        futures = [batcher.submit([text], PLAIN, 10) for text in ("soup", "parcel", "laptop")]
        return await asyncio.gather(*futures, return_exceptions=True)

    (soup,), failure, (laptop,) = asyncio.run(scenario())
    assert (soup.label, laptop.label, isinstance(failure, Exception)) == ("food", "device", True)


@pytest.fixture(scope="module")
def blend(models_folder):
    return Classifier.load(models_folder / "blend", "cpu")


QUESTIONS = st.sampled_from(
    [Options(*each) for each in product(["classify", "attention"], [1, 3], [0, 1])]
)


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(
    st.lists(
        st.tuples(st.lists(st.sampled_from(TEXTS), max_size=9), QUESTIONS, st.booleans()),
        max_size=25,
    )
)
def test_every_caller_gets_exactly_its_own_answer(blend, requests):
    async def scenario():
        model, tasks = served(blend, max_wait=1000), []
        for texts, question, waits in requests:
            size = sum(map(len, texts))
            tasks.append(asyncio.create_task(model.answer(texts, question, size, list)))
            if waits:
                await asyncio.sleep(0)
        return await asyncio.gather(*tasks)

    for (texts, (job, top_k, min_score, *_), _), parts in zip(
        requests, asyncio.run(scenario()), strict=True
    ):
        got, expected = (
            [each for part in parts for each in part],
            getattr(blend, job)(texts, top_k, min_score),
        )
        for first, second in zip(got, expected, strict=True):
            assert (type(first), first.label, len(first.top)) == (
                type(second),
                second.label,
                len(second.top),
            )
            assert first.score == pytest.approx(second.score, abs=1e-5)
            assert len(getattr(first, "tokens", "")) == len(getattr(second, "tokens", ""))


def test_short_requests_pass_a_long_one(model):
    async def scenario():
        own = served(model)
        long, passed = (
            asyncio.ensure_future(own.answer(["soup " * 40_000], PLAIN, 200_000, list)),
            0,
        )
        while not long.done():
            await own.answer(["soup"], PLAIN, 4, list)
            passed += 1
        return passed

    assert asyncio.run(scenario()) >= 5


def test_large_requests_are_refused_while_small_ones_are_taken(blend):
    async def scenario():
        own = served(blend, max_wait=0)
        sizes = [200_000, 200_000, 5]
        asked = (own.answer(["soup " * (size // 5)], PLAIN, size, list) for size in sizes)
        return await asyncio.gather(*asked, return_exceptions=True)

    first, second, small = asyncio.run(scenario())
    assert isinstance(second, RequestError) and second.status == 429
    assert first[0][0].label == small[0][0].label == "food"


def test_the_work_of_a_large_request_stops_when_its_caller_leaves(watched):
    async def scenario():
        task = asyncio.create_task(served(watched).answer(["soup"] * 100_000, PLAIN, 10**6, list))
        while not watched.runs:
            await asyncio.sleep(0.001)
        task.cancel()
        await asyncio.sleep(0.3)

    asyncio.run(scenario())
    assert sum(size for size, _ in watched.runs) < 10_000


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(1, 64), max_size=200))
def test_groups_hold_every_window_once_within_their_bounds(lengths):
    groups = list(group_by_length(lengths, most_tokens=256, most_padding=20))
    assert sorted(at for group in groups for at in group) == list(range(len(lengths)))
    for group in groups:
        own = [lengths[at] for at in group]
        assert len(own) * max(own) <= min(256, sum(own) + 20)
