"""What a classifier answers. The attributes are the HTTP fields."""

from dataclasses import dataclass
from typing import Literal

from fenlei.bundle import Method

Reason = Literal["low_score", "unknown_text"]
StageName = Literal["blend", "transformer"]
Offsets = Literal["codepoints", "utf16"]


@dataclass
class LabelScore:
    label: str
    score: float


@dataclass
class Result:
    """When `label` is null, `reason` says why."""

    label: str | None
    score: float
    reason: Reason | None
    top: list[LabelScore]


@dataclass
class MultiResult(Result):
    """`labels` are all that reach their thresholds, best first."""

    labels: list[str]


@dataclass
class Token:
    """`text` is the caller's own characters from `start` to `end`.

    Weights sum to 1. `contribution` is how far the token pushed toward the explained label, in
    logits; against it, it is negative.
    """

    text: str
    start: int
    end: int
    weight: float
    contribution: float


@dataclass
class AttentionResult(Result):
    method: Method
    explains: str | None
    tokens: list[Token]


@dataclass
class MatrixResult(AttentionResult):
    """`matrix[i][j]` is the attention from token i to token j."""

    matrix: list[list[float]]


@dataclass
class MultiAttentionResult(AttentionResult, MultiResult):
    pass


@dataclass
class MultiMatrixResult(MatrixResult, MultiResult):
    pass


@dataclass
class _Staged:
    """`stage` is the part of a cascade that decided."""

    stage: StageName


@dataclass
class CascadeResult(_Staged, Result):
    pass


@dataclass
class CascadeMultiResult(_Staged, MultiResult):
    pass


@dataclass
class CascadeAttentionResult(_Staged, AttentionResult):
    pass


@dataclass
class CascadeMultiAttentionResult(_Staged, MultiAttentionResult):
    pass
