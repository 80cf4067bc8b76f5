"""Lets named web apps call the service from a browser."""

import re
from collections.abc import Iterable

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp

from fenlei.errors import SettingError, quoted
from fenlei.http.errors import RequestError

_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[a-z0-9._:\[\]-]+")
# A browser leaves these out of the Origin header.
_DEFAULT_PORT = re.compile(r"^(http://.*):80$|^(https://.*):443$")


def parse_origins(values: Iterable[str]) -> list[str]:
    """Origins as a browser spells them, since they are compared letter by letter."""
    origins = []
    for value in " ".join(values).replace(",", " ").split():
        origin = _DEFAULT_PORT.sub(r"\1\2", value.lower().rstrip("/"))
        if not _ORIGIN.fullmatch(origin):
            raise SettingError(
                f"--cors-origin {quoted(value)} is not an origin. "
                "Give a scheme and a host with no path, such as https://app.example.com."
            )
        origins.append(origin)
    return origins


class Cors(CORSMiddleware):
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
        return RequestError(
            "method_not_allowed",
            "Browsers may send GET and POST, from the origins that --cors-origin names.",
        ).response()
