"""Maps each error code to its status and headers, and writes the one shape of error reply."""

import orjson
from starlette.responses import Response

from fenlei.serving.errors import Code, RequestError

# Without the charset, Windows PowerShell and older Java clients read a reply as Latin-1.
JSON_TYPE = "application/json; charset=utf-8"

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
HEADERS: dict[Code, list[tuple[bytes, bytes]]] = {
    "unauthorized": [(b"www-authenticate", b"Bearer")],
    "timeout": [(b"connection", b"close")],
    "overloaded": [(b"retry-after", b"1")],
    "unavailable": [(b"retry-after", b"1")],
}
# The caller gets no details of an unforeseen error.
INTERNAL = RequestError("internal", "The server failed on this request. Its log has the cause.")


def error_body(error: RequestError) -> bytes:
    return orjson.dumps({"error": {"code": error.code, "message": error.message}})


def error_response(error: RequestError, headers: dict[str, str] | None = None) -> Response:
    response = Response(error_body(error), STATUS[error.code], headers, JSON_TYPE)
    response.raw_headers += HEADERS.get(error.code, ())
    return response
