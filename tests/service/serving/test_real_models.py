"""The scheduler with real models: sharing batches changes no answer."""

import asyncio
from functools import partial
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fenlei import Classifier
from fenlei.inference.options import Options
from fenlei.serving.admission import Admission
from fenlei.serving.metrics import Metrics
from fenlei.serving.registry import ServedModel
from fenlei.serving.scheduler import Scheduler
from fenlei.serving.settings import Settings
from tests.helpers.samples import make_reviews

TEXTS = [text for text, _ in make_reviews(30)] + ["", "???", "tasty soup " * 250]


def scheduled(model):
    scheduler = Scheduler(Admission(Settings(max_wait=1000)))
    return partial(scheduler.answer, ServedModel(model, Metrics()))


@pytest.fixture(scope="module")
def blend(models_folder):
    return Classifier.load(models_folder / "blend", "cpu")


OPTIONS = st.sampled_from(
    [Options(*each) for each in product(["classify", "attention"], [1, 3], [0, 1])]
)


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(
    st.lists(
        st.tuples(st.lists(st.sampled_from(TEXTS), max_size=9), OPTIONS, st.booleans()),
        max_size=25,
    )
)
def test_every_caller_gets_exactly_its_own_answer(blend, requests):
    async def scenario():
        answer, tasks = scheduled(blend), []
        for texts, options, waits in requests:
            tasks.append(asyncio.create_task(answer(texts, options, list)))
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
        answer = scheduled(model)
        long, passed = (
            asyncio.ensure_future(answer(["soup " * 40_000], Options(), list)),
            0,
        )
        while not long.done():
            await answer(["soup"], Options(), list)
            passed += 1
        return passed

    assert asyncio.run(scenario()) >= 5
