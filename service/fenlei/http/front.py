"""Every request first gets an id, shows the key, and is routed, timed and logged."""

import asyncio
import logging
import re
import secrets
from collections.abc import Sequence
from itertools import count
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fenlei.http.errors import JSON_TYPE, RequestError, as_request_error
from fenlei.http.keys import OPEN_PATHS, has_key, unauthorized
from fenlei.http.logs import access_logger
from fenlei.http.metrics import Metrics
from fenlei.http.parsing import refuse_fields_in_query
from fenlei.http.protocol import HUNG_UP, TASK
from fenlei.http.routes import Call, TextRoute

logger = logging.getLogger(__name__)

_JSON = (b"content-type", JSON_TYPE.encode())
_FASTAPI_JSON = (b"content-type", b"application/json")
_PREDICT = "/predict/"
# An id goes into a header and the log, so one that holds anything else is replaced.
_is_plain_id = re.compile(rb"[A-Za-z0-9._:-]{1,64}").fullmatch


class Front:
    """Routes that take texts are answered here, without the cost of FastAPI's routing."""

    def __init__(
        self, routes: Sequence[TextRoute], others: ASGIApp, metrics: Metrics, key: bytes | None
    ) -> None:
        self._routes = {route.path: route for route in routes}
        self._others = others
        self._durations = metrics.requests
        self._key = key
        self._id_format, self._numbers = secrets.token_hex(6).encode() + b"-%x", count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, path, headers = perf_counter(), scope["path"], dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if not (request_id and _is_plain_id(request_id)):
            request_id = self._id_format % next(self._numbers)
        may_pass = (
            self._key is None
            or path in OPEN_PATHS
            or has_key(headers.get(b"authorization", b""), self._key)
        )
        route = self._routes.get(_PREDICT if f"{path}/".startswith(_PREDICT) else path)
        if route is None or scope["method"] != "POST":
            app = self._others if may_pass else unauthorized().response()
            return await _pass_on(app, scope, receive, send, request_id)
        call = Call(path[len(route.path) :], int(headers.get(b"content-length", 0)), receive)
        status, reply_headers = 200, [_JSON, (b"x-request-id", request_id)]
        scope[TASK] = task = asyncio.current_task()
        try:
            if not may_pass:
                raise unauthorized()
            if query := scope["query_string"]:
                refuse_fields_in_query(query)
            reply = await route.answer(call)
        except asyncio.CancelledError:
            if HUNG_UP not in scope or task is None:
                raise
            task.uncancel()
            return None
        except Exception as error:
            if not isinstance(error, RequestError):
                logger.exception("A request failed", extra={"request_id": request_id.decode()})
            refusal = as_request_error(error)
            status, reply = refusal.status, refusal.body
            reply_headers += [(k.encode(), v.encode()) for k, v in refusal.headers.items()]
        finally:
            del scope[TASK]
        seconds, name = perf_counter() - started, call.source.get("model", "")
        self._durations[route.name, name, status].observe(seconds)
        if not access_logger.disabled:
            fields = {"request_id": request_id.decode(), "route": route.name, "status": status}
            access_logger.info(
                "request", extra=fields | call.source | {"ms": round(seconds * 1e3, 2)}
            )
        reply_headers.append((b"content-length", b"%d" % len(reply)))
        await send({"type": "http.response.start", "status": status, "headers": reply_headers})
        return await send({"type": "http.response.body", "body": reply})


async def _pass_on(
    app: ASGIApp, scope: Scope, receive: Receive, send: Send, request_id: bytes
) -> None:
    async def send_with_id(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = [_JSON if each == _FASTAPI_JSON else each for each in message["headers"]]
            message["headers"] = [*headers, (b"x-request-id", request_id)]
        await send(message)

    await app(scope, receive, send_with_id)
