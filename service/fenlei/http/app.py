"""Puts the routes together."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from fenlei.errors import quoted
from fenlei.http import schemas
from fenlei.http.admission import Queue
from fenlei.http.cors import Cors
from fenlei.http.errors import STATUS, RequestError, as_request_error
from fenlei.http.limits import Limits
from fenlei.http.models import LoadedModels
from fenlei.http.routes import TextRoute


def create_app(
    models: LoadedModels, limits: Limits, origins: list[str], is_stopping: Callable[[], bool]
) -> ASGIApp:
    queue = Queue(limits)
    models.metrics.queue_size.set_function(lambda: queue.requests)
    api = FastAPI(
        title="fenlei",
        summary="Classifies Chinese and English texts, and shows which words decided.",
        version=version("fenlei"),
        redoc_url=None,
        # Swagger UI would send this server's address to a public validator.
        swagger_ui_parameters={"validatorUrl": None},
        exception_handlers=dict.fromkeys((HTTPException, RequestError, Exception), _reply_to_error),
    )
    classify = TextRoute("classify", schemas.ClassifyRequest, models, queue, limits)
    attention = TextRoute("attention", schemas.AttentionRequest, models, queue, limits)
    _describe(api, classify, "Label texts", schemas.ClassifyReply | schemas.ClassifyBatchReply)
    _describe(
        api,
        attention,
        "Label texts and weigh their words",
        schemas.AttentionReply | schemas.MatrixReply | schemas.AttentionBatchReply,
    )
    _add_status_routes(api, models, is_stopping)
    hot_routes = {("POST", route.path): route for route in (classify, attention)}

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        await hot_routes.get((scope["method"], scope["path"]), api)(scope, receive, send)

    return Cors(app, origins) if origins else app


def _describe(api: FastAPI, route: TextRoute, summary: str, reply: Any) -> None:
    """Make a hot route known to FastAPI, for the OpenAPI description and for 405s."""

    class Delegate(Response):
        async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
            await route(scope, receive, send)

    async def endpoint() -> Response:
        return Delegate()

    codes: dict[int, list[str]] = {}
    for code, status in STATUS.items():
        if code not in ("not_found", "method_not_allowed", "unavailable"):
            codes.setdefault(status, []).append(code)
    content = {"application/json": {"schema": route.schema.model_json_schema()}}
    api.post(
        route.path,
        operation_id=route.path.lstrip("/"),
        summary=summary,
        response_model=reply,
        responses={
            status: {"model": schemas.ErrorReply, "description": " or ".join(names)}
            for status, names in codes.items()
        },
        openapi_extra={"requestBody": {"required": True, "content": content}},
    )(endpoint)


def _add_status_routes(api: FastAPI, models: LoadedModels, is_stopping: Callable[[], bool]) -> None:
    @api.get("/models", operation_id="models")
    async def list_models() -> schemas.ModelsReply:
        described = [
            schemas.ModelInfo(
                name=model.name,
                version=model.version,
                architecture=model.manifest.architecture,
                labels=model.labels,
                text_columns=model.manifest.text_columns,
                device=model.device,
            )
            for model in (served.classifier for served in models.served.values())
        ]
        return schemas.ModelsReply(models=described, default=models.default)

    @api.get("/health", operation_id="health")
    async def health() -> schemas.StatusReply:
        """The process is alive."""
        return schemas.StatusReply(status="ok")

    @api.get("/ready", operation_id="ready", responses={503: {"model": schemas.ErrorReply}})
    async def ready() -> schemas.StatusReply:
        """The models are loaded and warm, and the server is not stopping."""
        if is_stopping():
            raise RequestError("unavailable", "The server is stopping. Use another replica.")
        return schemas.StatusReply(status="ready")

    @api.get("/metrics", operation_id="metrics", response_class=Response)
    async def metrics() -> Response:
        """Prometheus metrics."""
        content = generate_latest(models.metrics.registry)
        return Response(content, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @api.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("docs")


async def _reply_to_error(request: Request, error: Exception) -> Response:
    path = quoted(request.scope["path"])
    if isinstance(error, HTTPException) and error.status_code == 405:
        allowed = (error.headers or {})["Allow"]
        message = f"{path} does not take {request.method}. Use {allowed}."
        error = RequestError("method_not_allowed", message, {"allow": allowed})
    elif isinstance(error, HTTPException) and error.status_code == 404:
        error = RequestError("not_found", f"There is no route {path}. /docs lists the routes.")
    return as_request_error(error).response()
