"""Serves the playground's files."""

from pathlib import Path

from fastapi import FastAPI, Response

_PLAYGROUND = Path(__file__).parent / "playground"
_PAGE_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
}


def add_playground(api: FastAPI) -> None:
    _add_file(api, "/", "index.html", "text/html")
    _add_file(api, "/playground.js", "playground.js", "text/javascript")
    _add_file(api, "/playground.css", "playground.css", "text/css")


def _add_file(api: FastAPI, path: str, name: str, kind: str) -> None:
    content = (_PLAYGROUND / name).read_bytes()

    @api.get(path, include_in_schema=False)
    async def file() -> Response:
        return Response(content, headers=_PAGE_HEADERS, media_type=kind)
