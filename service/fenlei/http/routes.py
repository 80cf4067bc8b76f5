"""The routes that FastAPI answers, and the OpenAPI description of all routes."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from fenlei.http import schemas
from fenlei.http.errors import STATUS
from fenlei.results import LabelScore
from fenlei.serving.errors import Code, RequestError
from fenlei.serving.registry import Registry

_Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def _error_replies(*codes: Code) -> dict[int | str, dict[str, Any]]:
    by_status = defaultdict(list)
    for code in codes:
        by_status[STATUS[code]].append(code)
    return {
        status: {"model": schemas.ErrorReply, "description": " or ".join(names)}
        for status, names in by_status.items()
    }


def describe_text_routes(api: FastAPI) -> None:
    """The middleware answers these. FastAPI only describes them, and refuses other methods."""
    errors = _error_replies(*(code for code in STATUS if code != "method_not_allowed"))

    def post(path: str, name: str, summary: str, reply: Any = list[list[LabelScore]]) -> _Decorator:
        return api.post(
            path, operation_id=name, summary=summary, response_model=reply, responses=errors
        )

    @post("/classify", "classify", "Label texts", schemas.CLASSIFY_REPLY)
    def classify(request: schemas.ClassifyRequest) -> None:
        """Give `text` for one result, or `texts` for a list of them."""

    @post("/attention", "attention", "Explain labels", schemas.ATTENTION_REPLY)
    def attention(request: schemas.AttentionRequest) -> None:
        """The same as `/classify`, with what each token did for the label."""

    @post("/predict/{model}", "predict", "Hugging Face")
    def predict(model: str, request: schemas.PredictRequest) -> None:
        """Gives each input's labels by score, as Hugging Face's clients expect."""

    @post("/predict", "predict_default", "Hugging Face")
    def predict_default(request: schemas.PredictRequest) -> None:
        """The same as `/predict/{model}`, with the default model."""


def add_model_routes(api: FastAPI, registry: Registry) -> None:
    locked = _error_replies("unauthorized")

    @api.get("/models", operation_id="models", responses=locked)
    async def list_models() -> schemas.ModelsReply:
        """The models that are served, and the folders that cannot be loaded."""
        described = [
            schemas.ModelInfo(
                name=model.name,
                version=model.version,
                architecture=model.manifest.architecture,
                task=model.manifest.task,
                labels=model.labels,
                thresholds=model.manifest.thresholds,
                text_columns=model.manifest.text_columns,
                device=model.device,
            )
            for model in (served.classifier for _, served in sorted(registry.models.items()))
        ]
        failures = [
            schemas.LoadFailure(name=name, reason=error.reason, message=str(error))
            for name, error in registry.failures.items()
        ]
        return schemas.ModelsReply(models=described, default=registry.default, failures=failures)

    @api.get("/metrics", operation_id="metrics", response_class=Response, responses=locked)
    async def render_metrics() -> Response:
        """Prometheus metrics."""
        return Response(registry.render_metrics(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def add_probes(api: FastAPI, registry: Registry, is_stopping: Callable[[], bool]) -> None:
    @api.get("/health", operation_id="health", responses=_error_replies("unavailable"))
    async def health() -> schemas.StatusReply:
        """The process is alive, and every model's engine runs."""
        if not all(model.is_alive for model in registry.models.values()):
            raise RequestError("unavailable", "An engine has stopped working. Restart the server.")
        return schemas.StatusReply(status="ok")

    @api.get("/ready", operation_id="ready", responses=_error_replies("unavailable"))
    async def ready() -> schemas.StatusReply:
        """The models are loaded and warm, and the server is not stopping."""
        if is_stopping():
            raise RequestError("unavailable", "The server is stopping. Use another replica.")
        if not registry.models:
            raise RequestError("unavailable", "No model is loaded. Put one in the models' folder.")
        await health()
        return schemas.StatusReply(status="ready")
