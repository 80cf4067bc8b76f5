"""The routes that take texts: from a body to a reply."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

import orjson
from starlette.types import Receive

from fenlei.http.admission import Queue, check_question, measure_request
from fenlei.http.bodies import Bodies
from fenlei.http.errors import RequestError
from fenlei.http.limits import Limits
from fenlei.http.models import LoadedModels
from fenlei.http.parsing import RequestT, parse_request
from fenlei.http.schemas import AttentionRequest, ClassifyRequest, PredictParameters, PredictRequest
from fenlei.http.served import ServedModel
from fenlei.inference.options import Options
from fenlei.results import Result

_ONE_OF = """Give exactly one of 'text' and 'texts', such as {"text": "..."}."""
_NO_PARAMETERS = PredictParameters(top_k=None)


class Call:
    __slots__ = ("declared_bytes", "receive", "rest_of_path", "source")

    def __init__(self, rest_of_path: str, declared_bytes: int, receive: Receive) -> None:
        self.rest_of_path = rest_of_path
        self.declared_bytes = declared_bytes
        self.receive = receive
        # The model's name and version, once they are known.
        self.source: dict[str, str] = {}


class TextRoute:
    path: ClassVar[str]
    # For metrics and the log.
    name: ClassVar[str]

    def __init__(self, models: LoadedModels, queue: Queue, bodies: Bodies, limits: Limits) -> None:
        self._models, self._queue, self._bodies, self._limits = models, queue, bodies, limits

    async def answer(self, call: Call) -> bytes:
        raise NotImplementedError

    async def _read(self, call: Call, schema: type[RequestT]) -> RequestT:
        body = await self._bodies.read(call.receive, call.declared_bytes)
        return parse_request(schema, body, self._limits)

    async def _ask(
        self,
        model: ServedModel,
        texts: list[str],
        question: Options,
        write: Callable[[list[Result]], bytes],
    ) -> bytes:
        size = measure_request(question.job, texts, self._limits)
        if question.thresholds or question.explain is not None or question.matrix:
            check_question(model.classifier, question, texts, self._limits)
        self._queue.enter(size)
        try:
            return b",".join(await model.answer(texts, question, size, write))
        finally:
            self._queue.leave(size)


class Classify(TextRoute):
    path = name = "/classify"
    schema: ClassVar[type[ClassifyRequest]] = ClassifyRequest

    async def answer(self, call: Call) -> bytes:
        request = await self._read(call, self.schema)
        text, texts = request.text, request.texts
        if (text is None) == (texts is None):
            raise RequestError("bad_field", _ONE_OF)
        model = self._models.choose(request.model)
        source = call.source = model.source
        if text is not None:
            return await self._ask(model, [text], request.question(), partial(_write_one, source))
        results = await self._ask(model, texts or [], request.question(), _write_items)
        return b'%b,"results":[%b]}' % (orjson.dumps(source)[:-1], results)


class Attention(Classify):
    path = name = "/attention"
    schema = AttentionRequest


class Predict(TextRoute):
    """What Hugging Face's clients send and expect."""

    path, name = "/predict/", "/predict"

    async def answer(self, call: Call) -> bytes:
        request = await self._read(call, PredictRequest)
        model = self._models.choose(call.rest_of_path or None)
        call.source, parameters = model.source, request.parameters or _NO_PARAMETERS
        own = "sigmoid" if model.classifier.manifest.task == "multi-label" else "softmax"
        if parameters.function_to_apply not in (None, own):
            raise RequestError(
                "bad_field", f"This model's 'function_to_apply' is '{own}'. Leave it out."
            )
        texts = [request.inputs] if isinstance(request.inputs, str) else request.inputs
        question = Options(top_k=parameters.top_k or len(model.classifier.labels))
        return b"[%b]" % await self._ask(model, texts, question, _write_tops)


def _write_one(source: dict[str, str], results: list[Result]) -> bytes:
    return orjson.dumps(source | vars(results[0]))


def _write_items(results: list[Result]) -> bytes:
    return orjson.dumps(results)[1:-1]


def _write_tops(results: list[Result]) -> bytes:
    return orjson.dumps([result.top for result in results])[1:-1]
