"""The OpenAPI description of what `front` answers ahead of FastAPI."""

from collections import defaultdict
from typing import Any

from fastapi import FastAPI

from fenlei.http import schemas
from fenlei.http.errors import STATUS, Code
from fenlei.http.keys import OPEN_PATHS
from fenlei.results import LabelScore


def error_replies(*codes: Code) -> dict[int | str, dict[str, Any]]:
    by_status = defaultdict(list)
    for code in codes:
        by_status[STATUS[code]].append(code)
    return {
        status: {"model": schemas.ErrorReply, "description": " or ".join(names)}
        for status, names in by_status.items()
    }


def describe_text_routes(api: FastAPI) -> None:
    """These endpoints never run. They give the description, and the 405 for other methods."""
    errors = error_replies(*(code for code in STATUS if code != "method_not_allowed"))

    @api.post("/classify", operation_id="classify", summary="Label texts", responses=errors)
    def classify(
        request: schemas.ClassifyRequest,
    ) -> schemas.ClassifyReply | schemas.ClassifyBatchReply:
        """Give `text` for one result, or `texts` for a list of them."""
        raise NotImplementedError

    @api.post("/attention", operation_id="attention", summary="Explain labels", responses=errors)
    def attention(
        request: schemas.AttentionRequest,
    ) -> schemas.AttentionReply | schemas.AttentionBatchReply:
        """The same as `/classify`, with what each token did for the label."""
        raise NotImplementedError

    @api.post("/predict/{model}", operation_id="predict", summary="Hugging Face", responses=errors)
    def predict(model: str, request: schemas.PredictRequest) -> list[list[LabelScore]]:
        """For Hugging Face's clients: for each input, its labels by score."""
        raise NotImplementedError

    @api.post("/predict", operation_id="predict_default", summary="Hugging Face", responses=errors)
    def predict_default(request: schemas.PredictRequest) -> list[list[LabelScore]]:
        """The same as `/predict/{model}`, with the default model."""
        raise NotImplementedError


def describe_key(api: FastAPI) -> None:
    description = api.openapi()  # FastAPI keeps it.
    description["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path in description["paths"].keys() - OPEN_PATHS:
        for operation in description["paths"][path].values():
            operation["security"] = [{"key": []}]
