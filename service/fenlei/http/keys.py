"""The bearer key."""

import hmac
import os
import re
from pathlib import Path

from fenlei.errors import SettingError, quoted
from fenlei.http.errors import RequestError

# What neither runs nor names a model. Any other path needs the key, however it is spelt.
OPEN_PATHS = frozenset(
    {"/health", "/ready", "/docs", "/openapi.json", "/", "/playground.js", "/playground.css"}
)


def read_key(file: Path | None) -> bytes | None:
    """There is no option for the key itself: other users of a machine can see its commands."""
    key, source = os.environ.get("FENLEI_API_KEY"), "FENLEI_API_KEY"
    if file is not None:
        if key is not None:
            raise SettingError("FENLEI_API_KEY and --api-key-file are both set. Keep one.")
        key, source = file.read_text("utf-8-sig", "replace"), quoted(file)
    if key is None:
        return None
    if not re.fullmatch(r"\s*[!-~]+\s*", key):
        raise SettingError(
            f"The key in {source} is empty, or holds what a header cannot carry. "
            "Use ASCII letters, digits and punctuation, with no spaces."
        )
    return key.strip().encode()


def has_key(authorization: bytes, key: bytes) -> bool:
    scheme, _, given = authorization.partition(b" ")
    return hmac.compare_digest(given.strip(), key) and scheme.lower() == b"bearer"


def unauthorized() -> RequestError:
    return RequestError(
        "unauthorized",
        "This server needs its key. Send the header 'Authorization: Bearer KEY'.",
        {"www-authenticate": "Bearer"},
    )
