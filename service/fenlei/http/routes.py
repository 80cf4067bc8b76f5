"""The routes that FastAPI answers, and the OpenAPI description of all routes."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from fenlei.http import schemas
from fenlei.http.errors import INTERNAL, STATUS
from fenlei.results import LabelScore
from fenlei.serving.errors import Code, RequestError, too_large
from fenlei.serving.registry import Registry

_Decorator = Callable[[Callable[..., None]], Callable[..., None]]
_EXAMPLE_MESSAGES: dict[Code, str] = {
    "bad_json": "The body is not UTF-8. Encode it as UTF-8.",
    "unauthorized": "This server needs its key. Send the header 'Authorization: Bearer KEY'.",
    "unknown_model": "There is no model 'ticket'. Use one of: 'tickets'.",
    "timeout": (
        "The body did not arrive within 10 seconds. Send it faster, or raise --body-timeout."
    ),
    "too_large": too_large("The body has too many bytes", 10 * 2**20, "max-body-bytes").message,
    "bad_field": "Field 'top_k' is wrong: Input should be greater than or equal to 1.",
    "model_required": (
        "Name a model in the field 'model', or use /predict/MODEL. Use one of: 'spam', 'tickets'."
    ),
    "overloaded": "The queue is full. Try again in a second.",
    "internal": INTERNAL.message,
    "unavailable": "The server is stopping. Use another replica.",
}


def _error_replies(*codes: Code) -> dict[int | str, dict[str, Any]]:
    """Describe each status, with an example for each of its codes."""
    by_status: dict[int, dict[str, Any]] = defaultdict(dict)
    for code in codes:
        reply = {"error": {"code": code, "message": _EXAMPLE_MESSAGES[code]}}
        by_status[STATUS[code]][code] = {"value": reply}
    return {
        status: {
            "model": schemas.ErrorReply,
            "description": " or ".join(examples),
            "content": {"application/json": {"examples": examples}},
        }
        for status, examples in by_status.items()
    }


def describe_text_routes(api: FastAPI) -> None:
    """The middleware answers these. FastAPI only describes them, and refuses other methods."""
    errors = _error_replies(*_EXAMPLE_MESSAGES)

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
