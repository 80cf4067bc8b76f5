"""Parses and validates a request's JSON body."""

import json
import re
from urllib.parse import parse_qsl

import orjson
from pydantic import BaseModel, ValidationError

from fenlei.errors import quoted
from fenlei.http.schemas import AttentionRequest, PredictParameters, PredictRequest
from fenlei.serving.errors import RequestError, too_large
from fenlei.serving.settings import Settings

_EXAMPLE = 'Send an object such as {"text": "..."} or {"texts": ["...", "..."]}.'
# A parsed value takes fifty times its bytes, and no request needs this many besides its texts.
_MOST_OTHER_VALUES = 100_000
# Fields are compared by their letters alone, so that `minScore` and `min-score` are recognised too.
_FIELDS = {
    name.replace("_", "")
    for schema in (AttentionRequest, PredictRequest, PredictParameters)
    for name in schema.model_fields
}


def refuse_fields_in_query(query: bytes) -> None:
    """Ignoring such a field would give a wrong answer. Other query parameters are allowed."""
    for name, _ in parse_qsl(query.decode("latin-1"), keep_blank_values=True):
        if re.sub(r"[\[.].*|[_-]", "", name.lower()) in _FIELDS:
            raise RequestError(
                "bad_field", f"{quoted(name)} is not read from the URL. Send it in the JSON body."
            )


def parse_request[RequestT: BaseModel](
    schema: type[RequestT], body: bytes, settings: Settings
) -> RequestT:
    most_values = settings.max_texts + _MOST_OTHER_VALUES
    if len(body) > most_values and _has_more_values(body, most_values):
        raise too_large("The body has too many values", settings.max_texts, "max-texts")
    fields = _parse_json(body)
    if not isinstance(fields, dict):
        raise RequestError("bad_field", f"The body is not a JSON object. {_EXAMPLE}")
    try:
        # With many unknown fields, pydantic would take long to build an error for each.
        if len(fields) > len(schema.__pydantic_fields__):
            _refuse_unknown_field(schema, fields)
        request: RequestT = schema.__pydantic_validator__.validate_python(fields)
    except ValidationError as error:
        _refuse_unknown_field(schema, fields)
        fault = error.errors()[0]
        name, *inner = fault["loc"]
        field = str(name) + "".join(f"[{each}]" for each in inner)
        raise RequestError(
            "bad_field", f"Field {quoted(field)} is wrong: {fault['msg']}."
        ) from None
    return request


def _has_more_values(body: bytes, most: int) -> bool:
    """Count the commas and opening brackets outside strings, which is quicker than parsing."""
    if sum(map(body.count, b",[{")) <= most:
        return False
    parts = body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 4 * most)
    return len(parts) > 4 * most or sum(map(b"".join(parts[::2]).count, b",[{")) > most


def _parse_json(body: bytes) -> object:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        pass  # orjson also refuses a lone surrogate, which a truncated JavaScript string has.
    try:
        return json.loads(body)
    except UnicodeDecodeError:
        raise RequestError("bad_json", "The body is not UTF-8. Encode it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        cause = error if isinstance(error, json.JSONDecodeError) else "too deep or too long a value"
        raise RequestError("bad_json", f"The body is not JSON ({cause}). {_EXAMPLE}") from None


def _refuse_unknown_field(schema: type[BaseModel], fields: dict[str, object]) -> None:
    for name in fields:
        if name not in schema.model_fields:
            known = ", ".join(schema.model_fields)
            raise RequestError("bad_field", f"Unknown field {quoted(name)}. Use only: {known}.")
