"""From a body's bytes to a checked request."""

import json
import re
from typing import TypeVar
from urllib.parse import parse_qsl

import orjson
from pydantic import BaseModel, ValidationError

from fenlei.errors import quoted
from fenlei.http.admission import too_large
from fenlei.http.errors import RequestError
from fenlei.http.limits import Limits
from fenlei.http.schemas import AttentionRequest, PredictParameters, PredictRequest

RequestT = TypeVar("RequestT", bound=BaseModel)
_EXAMPLE = 'Send an object such as {"text": "..."} or {"texts": ["...", "..."]}.'
# Parsed, a value takes fifty times its bytes. Beyond its texts, no request needs this many.
_MOST_OTHER_VALUES = 100_000
# By their letters alone, so that `minScore` and `min-score` are recognised too.
_FIELDS = {
    name.replace("_", "")
    for schema in (AttentionRequest, PredictRequest, PredictParameters)
    for name in schema.model_fields
}


def refuse_fields_in_query(query: bytes) -> None:
    """Ignoring one would answer another question. Other parameters, such as a proxy's, may stay."""
    for name, _ in parse_qsl(query.decode("latin-1"), keep_blank_values=True):
        if re.sub(r"[\[.].*|[_-]", "", name.lower()) in _FIELDS:
            raise RequestError(
                "bad_field", f"{quoted(name)} is not read from the URL. Send it in the JSON body."
            )


def parse_request(schema: type[RequestT], body: bytes, limits: Limits) -> RequestT:
    most_values = limits.max_texts + _MOST_OTHER_VALUES
    if len(body) > most_values and _has_more_values(body, most_values):
        raise too_large("The body has too many values", limits.max_texts, "max-texts")
    fields = _parse_json(body)
    if not isinstance(fields, dict):
        raise RequestError("bad_field", f"The body is not a JSON object. {_EXAMPLE}")
    try:
        # Pydantic would spend long on one error each for many unknown fields.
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
    """By the commas and opening brackets outside strings, which is far quicker than parsing."""
    if sum(map(body.count, b",[{")) <= most:
        return False
    parts = body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 4 * most)
    return len(parts) > 4 * most or sum(map(b"".join(parts[::2]).count, b",[{")) > most


def _parse_json(body: bytes) -> object:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        pass  # It also refuses the half emoji that a cut JavaScript string sends.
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
