"""What every request passes: CORS, the request id, the key, and the metrics and access log."""

import asyncio
import hmac
import logging
import re
import secrets
from collections.abc import Callable
from functools import cache
from itertools import count
from time import perf_counter

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fenlei.http import pages
from fenlei.http.errors import HEADERS, INTERNAL, JSON_TYPE, STATUS, error_body, error_response
from fenlei.http.parsing import refuse_fields_in_query
from fenlei.http.texts import Call, TextRoutes
from fenlei.serving.errors import RequestError
from fenlei.serving.metrics import Metrics

logger = logging.getLogger(__name__)
access_logger = logging.getLogger("fenlei.access")

# These paths neither run nor name a model. Any other path needs the key, however it is spelt.
OPEN_PATHS = frozenset({"/health", "/ready", "/openapi.json", *pages.FILES})
_TEXT_PATHS = frozenset({"/classify", "/attention", "/predict"})
_JSON = (b"content-type", JSON_TYPE.encode())
_NEEDS_KEY = "This server needs its key. Send the header 'Authorization: Bearer KEY'."
# A caller's id goes into a header and the log, so one with other characters is replaced.
_is_plain_id = re.compile(rb"[A-Za-z0-9._:-]{1,64}").fullmatch


class RequestMiddleware:
    """Answers the routes that take texts, and passes every other request on to FastAPI."""

    def __init__(
        self,
        app: ASGIApp,
        texts: TextRoutes,
        metrics: Metrics,
        key: bytes | None,
        access_log: bool,
        start_background: Callable[[], asyncio.Future[None]],
    ) -> None:
        self._app, self._texts, self._key, self._access_log = app, texts, key, access_log
        self._start_background = start_background
        self._durations = cache(metrics.requests.labels)
        self._id_format, self._numbers = secrets.token_hex(6).encode() + b"-%x", count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        self._start_background()  # A mounted app gets no lifespan events.
        started, headers = perf_counter(), dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if not (request_id and _is_plain_id(request_id)):
            request_id = self._id_format % next(self._numbers)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        is_allowed = self._key is None or path in OPEN_PATHS or _has_key(headers, self._key)
        route = "/predict" if path.startswith("/predict/") else path
        if route not in _TEXT_PATHS or scope["method"] != "POST":
            app = self._app
            if not is_allowed:
                app = error_response(RequestError("unauthorized", _NEEDS_KEY))
            return await app(scope, receive, _with_headers(send, request_id))
        call, status, reply_headers = Call(receive), 200, [_JSON, (b"x-request-id", request_id)]
        try:
            if not is_allowed:
                raise RequestError("unauthorized", _NEEDS_KEY)
            if query := scope["query_string"]:
                refuse_fields_in_query(query)
            declared_bytes = int(headers.get(b"content-length", 0))
            body = await self._texts.answer(call, route, path[len(route) + 1 :], declared_bytes)
        except ClientDisconnect:
            return None
        except RequestError as error:
            status, body = STATUS[error.code], error_body(error)
            reply_headers += HEADERS.get(error.code, ())
        except Exception:
            logger.exception("A request failed", extra={"request_id": request_id.decode()})
            status, body = STATUS[INTERNAL.code], error_body(INTERNAL)
        seconds = perf_counter() - started
        self._durations(call.source.get("model", ""), route, status).observe(seconds)
        if self._access_log:
            fields = {"request_id": request_id.decode(), "route": route, "status": status}
            access_logger.info(
                "request", extra=fields | call.source | {"ms": round(seconds * 1e3, 2)}
            )
        reply_headers.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": status, "headers": reply_headers})
        return await send({"type": "http.response.body", "body": body})


def _has_key(headers: dict[bytes, bytes], key: bytes) -> bool:
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    return hmac.compare_digest(given.strip(), key) and scheme.lower() == b"bearer"


def _with_headers(send: Send, request_id: bytes) -> Send:
    """Add the request's id to a reply, and the charset to FastAPI's JSON."""

    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            plain = (b"content-type", b"application/json")
            headers = [_JSON if each == plain else each for each in message["headers"]]
            message["headers"] = [*headers, (b"x-request-id", request_id)]
        await send(message)

    return send_with_headers


class CorsMiddleware(CORSMiddleware):
    """Wraps the whole service, so that a browser can read errors too."""

    def __init__(self, app: ASGIApp, origins: list[str]) -> None:
        super().__init__(
            app,
            allow_origins=origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            allow_private_network=True,
            expose_headers=["Retry-After", "X-Request-ID"],
        )

    def preflight_response(self, request_headers: Headers) -> Response:
        response = super().preflight_response(request_headers)
        if response.status_code == 200:
            return response
        message = "Browsers may send GET and POST, from the origins that --cors-origin names."
        return error_response(RequestError("method_not_allowed", message))
