"""Serves the playground and /docs. Their links are relative, so they work under any path."""

import base64
import hashlib
import re
from importlib.resources import files
from pathlib import Path

from fastapi import FastAPI, Response

_OWN = Path(__file__).parent / "playground"
_SWAGGER_UI = files("fastapi_offline") / "static"
FILES = {
    "/": _OWN / "index.html",
    "/playground.js": _OWN / "playground.js",
    "/playground.css": _OWN / "playground.css",
    "/phrases.js": _OWN / "phrases.js",
    "/snippets.js": _OWN / "snippets.js",
    "/docs": _OWN / "docs.html",
    "/swagger-ui-bundle.js": _SWAGGER_UI / "swagger-ui-bundle.js",
    "/swagger-ui.css": _SWAGGER_UI / "swagger-ui.css",
}
# `mimetypes` would ask the Windows registry, where .js is often text/plain.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}


def add_pages(api: FastAPI) -> None:
    for path, file in FILES.items():
        _add_file(api, path, file.read_bytes(), _TYPES[Path(file.name).suffix])


def _add_file(api: FastAPI, path: str, content: bytes, kind: str) -> None:
    headers = {"x-content-type-options": "nosniff"}
    if kind == "text/html":
        headers["content-security-policy"] = _security_policy(content)

    @api.get(path, include_in_schema=False)
    async def file() -> Response:
        return Response(content, headers=headers, media_type=kind)


def _security_policy(page: bytes) -> str:
    """Allow this server's files and the page's own inline scripts, and nothing else."""
    # A browser hashes a script with Unix line ends, whatever the checkout has.
    scripts = re.findall(rb"<script>(.*?)</script>", page.replace(b"\r\n", b"\n"), re.DOTALL)
    hashes = (base64.b64encode(hashlib.sha256(each).digest()).decode() for each in scripts)
    inline = "".join(f" 'sha256-{each}'" for each in hashes)
    return f"default-src 'self'; script-src 'self'{inline}; img-src data:; frame-ancestors 'none'"
