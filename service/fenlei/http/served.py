"""Takes a request's texts through one model, without holding up other requests."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from itertools import chain
from typing import Any

import orjson

from fenlei.bundle import Job
from fenlei.classifier import Classifier, Scored, needs_best, regroup
from fenlei.engine import Window
from fenlei.http.admission import SMALL_REQUEST
from fenlei.http.batcher import Batcher
from fenlei.http.metrics import Metrics, ModelMetrics
from fenlei.http.schemas import AttentionRequest, ClassifyRequest
from fenlei.results import Result
from fenlei.tokenizer import cut_pieces
from fenlei.windows import slice_texts


class ServedModel:
    def __init__(self, classifier: Classifier, metrics: Metrics) -> None:
        self.classifier = classifier
        self._source = {"model": classifier.name, "version": classifier.version}
        self._metrics = ModelMetrics(metrics, classifier)
        self._batchers = {
            job: Batcher(
                partial(classifier.score, job), classifier.engine.most_tokens, self._metrics
            )
            for job in classifier.manifest.graphs
        }
        self._windows_a_turn = max(1, classifier.engine.most_tokens // classifier.manifest.window)
        self._large_requests = asyncio.Lock()

    async def answer(
        self, job: Job, request: ClassifyRequest, texts: list[str], size: int
    ) -> bytes:
        results: Any  # Results, or a fragment of JSON that already holds them.
        if size <= SMALL_REQUEST:
            results = await self._answer_slice(job, request, texts)
        elif request.texts is None:
            results = [await self._answer_long_text(job, request, texts[0])]
        else:
            results = await self._answer_in_turns(job, request, texts)
        fields = vars(results[0]) if request.texts is None else {"results": results}
        return orjson.dumps(self._source | fields)

    async def _answer_slice(
        self, job: Job, request: ClassifyRequest, texts: list[str]
    ) -> list[Result]:
        model = self.classifier
        windows = [model.split(self._encode(text)) for text in texts]
        if isinstance(request, AttentionRequest):
            windows = [
                await self._aim(own, request.explain, self._batchers["classify"].submit)
                for own in windows
            ]
        joined = list(chain.from_iterable(windows))
        scored = await self._batchers[job].submit(joined, request.top_k) if joined else []
        results = []
        for text, own in zip(texts, regroup(scored, windows), strict=True):
            result = self._decide(own, request)
            if isinstance(request, AttentionRequest):
                pieces = model.weigh_tokens(text, own, request.offsets)
                tokens = list(chain.from_iterable(pieces))
                result = model.explain(text, own, result, tokens, request.matrix, request.explain)
            results.append(result)
        return results

    async def _answer_in_turns(
        self, job: Job, request: ClassifyRequest, texts: list[str]
    ) -> orjson.Fragment:
        parts = []
        for part in slice_texts(texts, SMALL_REQUEST):
            if len(part[0]) > SMALL_REQUEST:
                parts.append(orjson.dumps([await self._answer_long_text(job, request, part[0])]))
            else:
                async with self._turn():
                    parts.append(orjson.dumps(await self._answer_slice(job, request, part)))
        return _join_arrays(parts)

    async def _answer_long_text(self, job: Job, request: ClassifyRequest, text: str) -> Result:
        model = self.classifier
        ids: list[int] = []
        for piece in cut_pieces(text):
            async with self._turn():
                ids += self._encode(piece)
        windows = model.split(ids)
        if isinstance(request, AttentionRequest):
            windows = await self._aim(
                windows, request.explain, partial(self._score_in_turns, "classify")
            )
        scored = await self._score_in_turns(job, windows, request.top_k)
        result = self._decide(scored, request)
        if not isinstance(request, AttentionRequest):
            return result
        parts = []
        pieces = model.weigh_tokens(text, scored, request.offsets)
        while True:
            async with self._turn():
                if (tokens := next(pieces, None)) is None:
                    break
                parts.append(orjson.dumps(tokens))
        serialised: Any = _join_arrays(parts)
        return model.explain(text, scored, result, serialised, request.matrix, request.explain)

    async def _aim(
        self,
        windows: list[Window],
        explain: str | None,
        classify: Callable[[list[Window], int], Awaitable[list[Scored]]],
    ) -> list[Window]:
        scored = await classify(windows, 1) if needs_best(windows, explain) else []
        return self.classifier.aim(windows, explain, scored)

    async def _score_in_turns(self, job: Job, windows: list[Window], top_k: int) -> list[Scored]:
        scored: list[Scored] = []
        for start in range(0, len(windows), self._windows_a_turn):
            async with self._turn():
                share = windows[start : start + self._windows_a_turn]
                scored += await self._batchers[job].submit(share, top_k)
        return scored

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """Large requests work one step at a time, in turn, and small ones pass between steps."""
        async with self._large_requests:
            await asyncio.sleep(0)
            yield

    def _encode(self, text: str) -> list[int]:
        ids = self.classifier.encode(text)
        self._metrics.count_tokens(ids)
        return ids

    def _decide(self, scored: list[Scored], request: ClassifyRequest) -> Result:
        result = self.classifier.decide(scored, request.top_k, request.min_score)
        self._metrics.count_result(result)
        return result


def _join_arrays(arrays: list[bytes]) -> orjson.Fragment:
    return orjson.Fragment(b"[%b]" % b",".join(part[1:-1] for part in arrays if part != b"[]"))
