"""Declares the requests and replies, for validation and the OpenAPI description."""

from dataclasses import fields
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from fenlei.bundle import Device, TaskName
from fenlei.errors import Failure
from fenlei.inference.options import Options
from fenlei.results import AttentionResult, Offsets, Result
from fenlei.serving.errors import Code

_Texts = Annotated[list[str], Field(fail_fast=True)]
_Share = Annotated[float, Field(ge=0, le=1)]
_Truncation = Annotated[bool | str | None, Field(description="Ignored: a text is read whole.")]
_OPTIONAL_FIELDS = {
    "labels": "All labels that reach their thresholds, best first. Only from a multi-label model.",
    "matrix": "The attention from token i to token j. Only if the request asks for `matrix`.",
    "stage": "The part of the model that decided. Only from a cascade.",
}


def _strict(*examples: dict[str, Any]) -> ConfigDict:
    return ConfigDict(extra="forbid", strict=True, json_schema_extra={"examples": [*examples]})


class ClassifyRequest(BaseModel):
    """Give either `text` or `texts`."""

    model_config = _strict(
        {"text": "My card has still not arrived"},
        {"texts": ["How do I change my PIN?", "I was charged twice"], "top_k": 1, "min_score": 0.5},
    )

    text: str | None = None
    texts: _Texts | None = None
    model: str | None = Field(None, description="Needed unless the server has a default model.")
    top_k: int = Field(3, ge=1, description="How many labels `top` lists.")
    min_score: _Share = Field(0, description="Under this score, `label` is null.")
    thresholds: Annotated[dict[str, _Share], Field(fail_fast=True)] | None = Field(
        None, description="The score from which a text gets each label, in place of the model's."
    )

    def options(self) -> Options:
        thresholds = tuple(self.thresholds.items()) if self.thresholds else ()
        return Options("classify", self.top_k, self.min_score, thresholds)


class AttentionRequest(ClassifyRequest):
    """Give either `text` or `texts`."""

    model_config = _strict({"text": "I lost my card 😢", "offsets": "utf16"})

    offsets: Offsets = Field("codepoints", description="`utf16` counts as JavaScript does.")
    explain: str | None = Field(None, description="The label to explain; by default the one given.")
    matrix: bool = Field(False, description="Add attention from token to token (at-doucnn).")

    def options(self) -> Options:
        _, top_k, min_score, thresholds, *_ = super().options()
        own = (self.explain, self.offsets, self.matrix)
        return Options("attention", top_k, min_score, thresholds, *own)


class PredictParameters(BaseModel):
    model_config = _strict({"top_k": 3})

    top_k: int | None = Field(None, ge=1, description="By default, every label.")
    function_to_apply: Literal["softmax", "sigmoid"] | None = None
    truncation: _Truncation = None


class PredictRequest(BaseModel):
    model_config = _strict({"inputs": "My card has still not arrived"})

    inputs: str | _Texts
    parameters: PredictParameters | None = None
    truncation: _Truncation = None
    options: dict[str, Any] | None = Field(None, description="Ignored.")


def _fields_of(base: type[Result], without: type | tuple[()] = ()) -> dict[str, Any]:
    """Return a result's fields, and as optional ones those that only its subclasses have."""
    found: dict[str, Any] = {each.name: (each.type, ...) for each in fields(base)}
    for subclass in base.__subclasses__():
        if not issubclass(subclass, without):
            for name, (kind, _) in _fields_of(subclass, without).items():
                optional = Field(default_factory=kind, description=_OPTIONAL_FIELDS.get(name))
                found.setdefault(name, (kind, optional))
    return found


def _describe_reply(route: str, result: str, own: dict[str, Any]) -> Any:
    """Derive the schemas of the replies to `text` and to `texts` from the result classes."""
    source: dict[str, Any] = {"model": str, "version": str}
    item: Any = create_model(result, __doc__=Result.__doc__, **own)
    one = create_model(f"{route}Reply", __doc__="The reply to `text`.", **source, **own)
    meaning = "The reply to `texts`, in the same order."
    return one | create_model(f"{route}BatchReply", __doc__=meaning, **source, results=list[item])


CLASSIFY_REPLY = _describe_reply("Classify", "Classified", _fields_of(Result, AttentionResult))
ATTENTION_REPLY = _describe_reply("Attention", "Explained", _fields_of(AttentionResult))


class ModelInfo(BaseModel):
    name: str
    version: str
    architecture: str
    task: TaskName
    labels: list[str]
    thresholds: dict[str, float]
    text_columns: list[str]
    device: Device


class LoadFailure(BaseModel):
    """If `models` has the same name, that older version is still served."""

    name: str
    reason: Failure
    message: str


class ModelsReply(BaseModel):
    models: list[ModelInfo]
    default: str | None
    failures: list[LoadFailure]


class StatusReply(BaseModel):
    status: str


class ErrorDetail(BaseModel):
    code: Code
    message: str


class ErrorReply(BaseModel):
    error: ErrorDetail
