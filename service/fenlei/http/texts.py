"""The routes that take texts. They bypass FastAPI, which would cost more than classifying."""

import asyncio
from functools import partial
from typing import Any

import orjson
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from fenlei.http.parsing import parse_request
from fenlei.http.schemas import AttentionRequest, ClassifyRequest, PredictParameters, PredictRequest
from fenlei.inference.options import Options
from fenlei.results import Result
from fenlei.serving.admission import Admission
from fenlei.serving.errors import RequestError, too_large
from fenlei.serving.limits import check_request
from fenlei.serving.registry import Registry
from fenlei.serving.scheduler import SMALL_REQUEST, Scheduler
from fenlei.serving.settings import Settings

# Before it is parsed, a body of up to this many bytes counts as a small request: a Chinese
# character takes three.
_SMALL_BODY = 3 * SMALL_REQUEST
# uvicorn reads up to this many bytes of a body unasked. Only a few longer bodies are read in each
# round of the event loop, or a flood of them would leave no time for answers.
_LONG_BODY, _LONG_BODIES_AT_ONCE = 65_536, 3
_WATCH_INTERVAL = 0.05  # seconds
_NO_PARAMETERS = PredictParameters(top_k=None)


class Call:
    """The state of one open request."""

    # The defaults are shared, because few calls live long enough to change them.
    is_reading = True
    is_interrupted = False
    # When the watchdog first saw the call, and the task that waits for its caller to hang up.
    first_seen: float | None = None
    watcher: asyncio.Task[None] | None = None

    def __init__(self, receive: Receive) -> None:
        self.receive = receive
        self.task: Any = asyncio.current_task()
        # The model's name and version, once they are known.
        self.source: dict[str, str] = {}

    def interrupt(self) -> None:
        if not self.is_interrupted:
            self.is_interrupted = True
            self.task.cancel()

    async def interrupt_on_hang_up(self) -> None:
        if (await self.receive())["type"] == "http.disconnect":
            self.interrupt()


class TextRoutes:
    def __init__(self, registry: Registry, admission: Admission, settings: Settings) -> None:
        self._registry, self._admission, self._settings = registry, admission, settings
        self._scheduler = Scheduler(admission)
        self._long_bodies = asyncio.Semaphore(_LONG_BODIES_AT_ONCE)
        self._calls: set[Call] = set()

    async def answer(self, call: Call, route: str, model_name: str, declared_bytes: int) -> bytes:
        """Return the reply's body. `model_name` is the one in the path of /predict."""
        self._calls.add(call)
        try:
            body = await self._read_body(call.receive, declared_bytes)
            call.is_reading = False
            if route == "/predict":
                request = parse_request(PredictRequest, body, self._settings)
                answering = self._predict(call, request, model_name or None)
            else:
                if self._admission.is_refusing and b'"model"' not in body:
                    self._refuse_early(len(body), self._registry.default)
                schema = AttentionRequest if route == "/attention" else ClassifyRequest
                answering = self._classify(call, parse_request(schema, body, self._settings))
            del body  # It may be megabytes, and the request may wait.
            return await answering
        except asyncio.CancelledError:
            if not call.is_interrupted or call.task.uncancel():
                raise  # Someone else has cancelled the task.
            if not call.is_reading:
                raise ClientDisconnect from None
            raise RequestError(
                "timeout",
                f"The body did not arrive within {self._settings.body_timeout:g} seconds. "
                "Send it faster, or raise --body-timeout.",
            ) from None
        finally:
            self._calls.remove(call)
            if call.watcher:
                call.watcher.cancel()

    async def watch_forever(self) -> None:
        """Interrupt calls whose body stalls or whose caller hangs up.

        Most calls end before this sees them twice, and so they need no timer or task of their own.
        """
        while True:
            await asyncio.sleep(_WATCH_INTERVAL)
            now = asyncio.get_running_loop().time()
            for call in self._calls:
                if call.first_seen is None:
                    call.first_seen = now
                elif not call.is_reading:
                    call.watcher = call.watcher or asyncio.create_task(call.interrupt_on_hang_up())
                elif now - call.first_seen > self._settings.body_timeout:
                    call.interrupt()

    def _refuse_early(self, body_bytes: int, model_name: str | None) -> None:
        """Under overload, a refusal before parsing leaves more time for the admitted requests."""
        models = self._registry.models
        candidates = [models[model_name]] if model_name in models else models.values()
        self._admission.check_early(
            [each.backlog for each in candidates], body_bytes <= _SMALL_BODY
        )

    async def _read_body(self, receive: Receive, declared_bytes: int) -> bytes:
        limit, reserved = self._settings.max_body_bytes, 0
        chunks: list[bytes] = []
        try:
            while declared_bytes <= limit:
                if declared_bytes > _LONG_BODY or reserved > _LONG_BODY:
                    async with self._long_bodies:
                        await asyncio.sleep(0)
                    if not chunks:  # It can be refused without being read.
                        self._refuse_early(declared_bytes, None)
                message = await receive()
                if message["type"] != "http.request":
                    raise ClientDisconnect
                chunks.append(chunk := message.get("body", b""))
                if reserved + len(chunk) > limit:
                    break
                if not message.get("more_body"):
                    return b"".join(chunks)
                self._admission.reserve_bytes(len(chunk))
                reserved += len(chunk)
        finally:
            self._admission.release_bytes(reserved)
            chunks.clear()  # An error's traceback would keep them in memory.
        raise too_large("The body has too many bytes", limit, "max-body-bytes")

    async def _classify(self, call: Call, request: ClassifyRequest) -> bytes:
        if (request.text is None) == (request.texts is None):
            raise RequestError(
                "bad_field", """Give exactly one of 'text' and 'texts', such as {"text": "..."}."""
            )
        model, options = self._registry.choose(request.model), request.options()
        call.source = source = model.source
        texts = request.texts or [] if request.text is None else [request.text]
        check_request(model.classifier, texts, options, self._settings)
        render = _render_results if request.text is None else partial(_render_one, source)
        rendered = b",".join(await self._scheduler.answer(model, texts, options, render))
        if request.text is not None:
            return rendered
        return b'%b,"results":[%b]}' % (orjson.dumps(source)[:-1], rendered)

    async def _predict(self, call: Call, request: PredictRequest, name: str | None) -> bytes:
        """Answer in the format of Hugging Face's clients."""
        model, parameters = self._registry.choose(name), request.parameters or _NO_PARAMETERS
        call.source = model.source
        own = "sigmoid" if model.classifier.manifest.task == "multi-label" else "softmax"
        if parameters.function_to_apply not in (None, own):
            raise RequestError(
                "bad_field", f"This model's 'function_to_apply' is '{own}'. Leave it out."
            )
        texts = [request.inputs] if isinstance(request.inputs, str) else request.inputs
        options = Options(top_k=parameters.top_k or len(model.classifier.labels))
        check_request(model.classifier, texts, options, self._settings)
        return b"[%b]" % b",".join(await self._scheduler.answer(model, texts, options, _render_top))


def _render_one(source: dict[str, str], results: list[Result]) -> bytes:
    return orjson.dumps(source | vars(results[0]))


def _render_results(results: list[Result]) -> bytes:
    """Leave out the list's brackets, so that the slices of a request can be joined."""
    return orjson.dumps(results)[1:-1]


def _render_top(results: list[Result]) -> bytes:
    return orjson.dumps([result.top for result in results])[1:-1]
