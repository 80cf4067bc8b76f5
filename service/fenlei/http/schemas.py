"""The requests and replies, for both validation and the OpenAPI description."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from fenlei.bundle import Device, TaskName
from fenlei.errors import Failure
from fenlei.http.errors import Code
from fenlei.inference.options import Options
from fenlei.results import AttentionResult, Offsets, Result

_Texts = Annotated[list[str], Field(fail_fast=True)]
_Share = Annotated[float, Field(ge=0, le=1)]
_Truncation = Annotated[bool | str | None, Field(description="Ignored: a text is read whole.")]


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

    def question(self) -> Options:
        thresholds = tuple(self.thresholds.items()) if self.thresholds else ()
        return Options("classify", self.top_k, self.min_score, thresholds)


class AttentionRequest(ClassifyRequest):
    """Give either `text` or `texts`."""

    model_config = _strict({"text": "I lost my card 😢", "offsets": "utf16"})

    offsets: Offsets = Field("codepoints", description="`utf16` counts as JavaScript does.")
    explain: str | None = Field(None, description="The label to explain; by default the one given.")
    matrix: bool = Field(False, description="Add attention from token to token (at-doucnn).")

    def question(self) -> Options:
        _, top_k, min_score, thresholds, *_ = super().question()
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


@dataclass
class Source:
    model: str
    version: str


@dataclass
class Classified(Result):
    """Only a multi-label model gives `labels`: all that reach their thresholds, best first."""

    labels: list[str] = field(default_factory=list, kw_only=True)


@dataclass
class Explained(AttentionResult, Classified):
    """`matrix[i][j]`, if it was asked for, is the attention from token i to token j."""

    matrix: list[list[float]] = field(default_factory=list, kw_only=True)


@dataclass
class ClassifyReply(Classified, Source):
    """The reply to `text`."""


@dataclass
class ClassifyBatchReply(Source):
    """The reply to `texts`, in the same order."""

    results: list[Classified]


@dataclass
class AttentionReply(Explained, Source):
    """The reply to `text`."""


@dataclass
class AttentionBatchReply(Source):
    """The reply to `texts`, in the same order."""

    results: list[Explained]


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
    """If `models` has the same name, that older version goes on."""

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
    model_config = _strict(
        {"error": {"code": "overloaded", "message": "The queue is full. Try again in a second."}}
    )

    error: ErrorDetail
