"""The one table of what can go wrong with a request, and the one shape that says so."""

from typing import Literal

import orjson
from starlette.responses import Response

# Without the charset, Windows PowerShell and older Java clients read a reply as Latin-1.
JSON_TYPE = "application/json; charset=utf-8"

Code = Literal[
    "bad_json",
    "unauthorized",
    "unknown_model",
    "not_found",
    "method_not_allowed",
    "timeout",
    "too_large",
    "bad_field",
    "model_required",
    "overloaded",
    "internal",
    "unavailable",
]

STATUS: dict[Code, int] = {
    "bad_json": 400,
    "unauthorized": 401,
    "unknown_model": 404,
    "not_found": 404,
    "method_not_allowed": 405,
    "timeout": 408,
    "too_large": 413,
    "bad_field": 422,
    "model_required": 422,
    "overloaded": 429,
    "internal": 500,
    "unavailable": 503,
}


class RequestError(Exception):
    def __init__(self, code: Code, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = STATUS[code]
        self.headers = headers or {}
        self.body = orjson.dumps({"error": {"code": code, "message": message}})

    def response(self) -> Response:
        return Response(self.body, self.status, self.headers, JSON_TYPE)


def as_request_error(error: Exception) -> RequestError:
    """Anything unforeseen is a fault of ours: the caller gets no details."""
    if isinstance(error, RequestError):
        return error
    return RequestError("internal", "The server failed on this request. Its log has the cause.")
