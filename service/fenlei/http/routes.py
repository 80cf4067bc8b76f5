"""`/classify` and `/attention` as plain ASGI, without the cost of FastAPI's routing."""

import asyncio
from time import perf_counter

from starlette.types import Receive, Scope, Send

from fenlei.bundle import Job
from fenlei.http.admission import Queue, body_too_large, check_attention_request, measure_request
from fenlei.http.errors import RequestError, as_request_error
from fenlei.http.limits import Limits
from fenlei.http.models import LoadedModels
from fenlei.http.schemas import AttentionRequest, ClassifyRequest, parse_request

_JSON = (b"content-type", b"application/json")
_STALLED = "the body stalled"


class TextRoute:
    def __init__(
        self,
        job: Job,
        schema: type[ClassifyRequest],
        models: LoadedModels,
        queue: Queue,
        limits: Limits,
    ) -> None:
        self.path = f"/{job}"
        self.schema = schema
        self._job = job
        self._models = models
        self._queue = queue
        self._limits = limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = perf_counter()
        model_name, status, headers = "", 200, [_JSON]
        try:
            body = await _read_body(scope, receive, self._limits)
            if body is None:
                return
            request = parse_request(self.schema, body)
            model = self._models.choose(request.model)
            model_name = model.classifier.name
            texts = [request.text] if request.text is not None else request.texts or []
            size = measure_request(self._job, texts, self._limits)
            self._queue.enter(size)
            try:
                if isinstance(request, AttentionRequest):
                    check_attention_request(model.classifier, request, texts, self._limits)
                reply = await model.answer(self._job, request, texts, size)
            finally:
                self._queue.leave(size)
        except Exception as error:
            refusal = as_request_error(error)
            status, reply = refusal.status, refusal.body
            headers += [(name.encode(), value.encode()) for name, value in refusal.headers.items()]
        headers.append((b"content-length", b"%d" % len(reply)))
        duration = self._models.metrics.request_duration(self.path, model_name, status)
        duration.observe(perf_counter() - started)
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": reply})


async def _read_body(scope: Scope, receive: Receive, limits: Limits) -> bytes | None:
    """The whole body, or None if the caller hung up."""
    for name, value in scope["headers"]:
        if name == b"content-length" and int(value) > limits.max_body_bytes:
            raise body_too_large(limits)
    task = asyncio.current_task()
    assert task is not None
    # asyncio.timeout does the same at several times the cost, which every request would pay.
    deadline = task.get_loop().call_later(limits.body_timeout, task.cancel, _STALLED)
    chunks, size = [], 0
    try:
        while (message := await receive())["type"] == "http.request":
            chunks.append(message["body"])
            size += len(message["body"])
            if size > limits.max_body_bytes:
                raise body_too_large(limits)
            if not message.get("more_body"):
                return b"".join(chunks)
    except asyncio.CancelledError as cancelled:
        if _STALLED not in cancelled.args:
            raise
        task.uncancel()
        raise RequestError(
            "timeout",
            f"The body did not arrive within {limits.body_timeout:g} seconds. "
            "Send it faster, or raise --body-timeout.",
            {"connection": "close"},
        ) from None
    finally:
        deadline.cancel()
    return None
