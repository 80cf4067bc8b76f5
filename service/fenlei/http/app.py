"""Puts the routes together."""

from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from fenlei.errors import quoted
from fenlei.http import schemas
from fenlei.http.admission import Queue
from fenlei.http.bodies import Bodies
from fenlei.http.cors import Cors
from fenlei.http.description import describe_key, describe_text_routes, error_replies
from fenlei.http.errors import RequestError, as_request_error
from fenlei.http.front import Front
from fenlei.http.limits import Limits
from fenlei.http.metrics import Metrics
from fenlei.http.models import LoadedModels
from fenlei.http.routes import Attention, Classify, Predict

_PLAYGROUND = Path(__file__).parent / "playground"
_PAGE_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
}


def create_app(
    models: LoadedModels,
    limits: Limits,
    origins: list[str],
    key: bytes | None,
    is_stopping: Callable[[], bool],
) -> ASGIApp:
    queue, bodies = Queue(limits), Bodies(models, limits)
    metrics = Metrics(models, queue)
    api = FastAPI(
        title="fenlei",
        summary="Classifies Chinese and English texts, and shows which words decided.",
        version=version("fenlei"),
        redoc_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
        # Swagger UI would send this server's address to a public validator.
        swagger_ui_parameters={"validatorUrl": None},
        exception_handlers=dict.fromkeys((HTTPException, RequestError, Exception), _reply_to_error),
    )
    describe_text_routes(api)
    _add_model_routes(api, models, metrics)
    _add_probes(api, models, is_stopping)
    _add_file(api, "/", "index.html", "text/html")
    _add_file(api, "/playground.js", "playground.js", "text/javascript")
    _add_file(api, "/playground.css", "playground.css", "text/css")
    if key:
        describe_key(api)
    routes = [kind(models, queue, bodies, limits) for kind in (Classify, Attention, Predict)]
    front = Front(routes, api, metrics, key)
    return Cors(front, origins) if origins else front


def _add_model_routes(api: FastAPI, models: LoadedModels, metrics: Metrics) -> None:
    locked = error_replies("unauthorized")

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
            for model in (served.classifier for _, served in sorted(models.served.items()))
        ]
        failures = [
            schemas.LoadFailure(name=name, reason=error.reason, message=str(error))
            for name, error in models.failures.items()
        ]
        return schemas.ModelsReply(models=described, default=models.default, failures=failures)

    @api.get("/metrics", operation_id="metrics", response_class=Response, responses=locked)
    async def render_metrics() -> Response:
        """Prometheus metrics."""
        return Response(metrics.render(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _add_probes(api: FastAPI, models: LoadedModels, is_stopping: Callable[[], bool]) -> None:
    @api.get("/health", operation_id="health", responses=error_replies("unavailable"))
    async def health() -> schemas.StatusReply:
        """The process is alive, and every model's engine runs."""
        if not all(model.is_alive for model in models.served.values()):
            raise RequestError("unavailable", "An engine has stopped working. Restart the server.")
        return schemas.StatusReply(status="ok")

    @api.get("/ready", operation_id="ready", responses=error_replies("unavailable"))
    async def ready() -> schemas.StatusReply:
        """The models are loaded and warm, and the server is not stopping."""
        if is_stopping():
            raise RequestError("unavailable", "The server is stopping. Use another replica.")
        if not models.served:
            raise RequestError("unavailable", "No model is loaded. Put one in the models' folder.")
        await health()
        return schemas.StatusReply(status="ready")


def _add_file(api: FastAPI, path: str, name: str, kind: str) -> None:
    content = (_PLAYGROUND / name).read_bytes()

    @api.get(path, include_in_schema=False)
    async def file() -> Response:
        return Response(content, headers=_PAGE_HEADERS, media_type=kind)


async def _reply_to_error(request: Request, error: Exception) -> Response:
    path = quoted(request.scope["path"])
    if isinstance(error, HTTPException) and error.status_code == 405:
        allowed = (error.headers or {})["Allow"]
        message = f"{path} does not take {request.method}. Use {allowed}."
        error = RequestError("method_not_allowed", message, {"allow": allowed})
    elif isinstance(error, HTTPException) and error.status_code == 404:
        error = RequestError("not_found", f"There is no route {path}. /docs lists the routes.")
    return as_request_error(error).response()
