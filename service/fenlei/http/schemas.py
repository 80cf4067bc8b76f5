"""The requests and replies, for both validation and the OpenAPI description."""

import json
from dataclasses import dataclass
from typing import Annotated, TypeVar

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fenlei.bundle import Device
from fenlei.errors import quoted
from fenlei.http.errors import Code, RequestError
from fenlei.results import AttentionResult, MatrixResult, Offsets, Result


class ClassifyRequest(BaseModel):
    """Give either `text` or `texts`."""

    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        json_schema_extra={"examples": [{"text": "My card has still not arrived"}]},
    )

    text: str | None = None
    texts: Annotated[list[str], Field(fail_fast=True)] | None = None
    model: str | None = Field(None, description="Needed unless the server has a default model.")
    top_k: int = Field(3, ge=1, description="How many labels `top` lists.")
    min_score: float = Field(0, ge=0, le=1, description="Under this score, `label` is null.")


class AttentionRequest(ClassifyRequest):
    """Give either `text` or `texts`."""

    offsets: Offsets = Field("codepoints", description="`utf16` counts as JavaScript does.")
    explain: str | None = Field(None, description="The label to explain; by default the best.")
    matrix: bool = Field(False, description="Add attention from token to token (at-doucnn).")


@dataclass
class Source:
    model: str
    version: str


@dataclass
class ClassifyReply(Result, Source):
    """The reply to `text`."""


@dataclass
class ClassifyBatchReply(Source):
    """The reply to `texts`, in the same order."""

    results: list[Result]


@dataclass
class AttentionReply(AttentionResult, Source):
    """The reply to `text`."""


@dataclass
class MatrixReply(MatrixResult, Source):
    """The reply to `text` with `matrix`."""


@dataclass
class AttentionBatchReply(Source):
    """The reply to `texts`, in the same order."""

    results: list[AttentionResult] | list[MatrixResult]


class ModelInfo(BaseModel):
    name: str
    version: str
    architecture: str
    labels: list[str]
    text_columns: list[str]
    device: Device


class ModelsReply(BaseModel):
    models: list[ModelInfo]
    default: str | None


class StatusReply(BaseModel):
    status: str


class ErrorDetail(BaseModel):
    code: Code
    message: str


class ErrorReply(BaseModel):
    error: ErrorDetail


RequestT = TypeVar("RequestT", bound=ClassifyRequest)
_EXAMPLE = 'Send an object such as {"text": "..."} or {"texts": ["...", "..."]}.'


def parse_request(schema: type[RequestT], body: bytes) -> RequestT:
    fields = _parse_json(body)
    if not isinstance(fields, dict):
        raise RequestError("bad_field", f"The body is not a JSON object. {_EXAMPLE}")
    try:
        # Pydantic would spend seconds on one error each for a million unknown fields.
        if len(fields) > len(schema.__pydantic_fields__):
            _refuse_unknown_field(schema, fields)
        request: RequestT = schema.__pydantic_validator__.validate_python(fields)
    except ValidationError as error:
        _refuse_unknown_field(schema, fields)
        fault = error.errors()[0]
        name, *indexes = fault["loc"]
        field = str(name) + "".join(f"[{index}]" for index in indexes)
        raise RequestError("bad_field", f"Field '{field}' is wrong: {fault['msg']}.") from None
    if (request.text is None) == (request.texts is None):
        raise RequestError("bad_field", f"Give exactly one of 'text' and 'texts'. {_EXAMPLE}")
    return request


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


def _refuse_unknown_field(schema: type[ClassifyRequest], fields: dict[str, object]) -> None:
    for name in fields:
        if name not in schema.model_fields:
            known = ", ".join(schema.model_fields)
            raise RequestError("bad_field", f"Unknown field {quoted(name)}. Use only: {known}.")
