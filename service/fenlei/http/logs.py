"""Formats the server's log, which holds no user's text and no key."""

import logging
import traceback
from datetime import UTC, datetime
from typing import Any

import orjson

_FIELDS = ("request_id", "route", "model", "version", "status", "ms")


class _Text(logging.Formatter):
    def formatException(self, ei: Any) -> str:  # noqa: N802
        """Give the traceback and the type, but not the message, which may quote a request."""
        kind, _, frames = ei
        return "".join(["Traceback:\n", *traceback.format_tb(frames), kind.__name__])

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        fields = (f"{name}={value!r}" for name, value in _fields_of(record).items())
        return " ".join([record.message, *fields])


class _Json(_Text):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage().encode(errors="replace").decode(),
            **_fields_of(record),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return orjson.dumps(line).decode()


def _fields_of(record: logging.LogRecord) -> dict[str, object]:
    return {name: getattr(record, name) for name in _FIELDS if hasattr(record, name)}


def configure_logs(log_format: str) -> None:
    for handler in logging.getLogger().handlers:
        handler.setFormatter(_Json() if log_format == "json" else _Text())
