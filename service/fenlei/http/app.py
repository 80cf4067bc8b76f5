"""Puts the service together as an ASGI application."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from fenlei.arguments import naming_arguments
from fenlei.errors import quoted
from fenlei.http import pages, routes
from fenlei.http.errors import INTERNAL, error_response
from fenlei.http.middleware import OPEN_PATHS, CorsMiddleware, RequestMiddleware
from fenlei.http.texts import TextRoutes
from fenlei.serving.admission import Admission
from fenlei.serving.errors import RequestError
from fenlei.serving.registry import Registry
from fenlei.serving.reloader import Reloader
from fenlei.serving.settings import Settings


@naming_arguments()
def create_app(
    settings: Settings | None = None, is_stopping: Callable[[], bool] = lambda: False
) -> ASGIApp:
    """Load the models and return the service. /ready fails while `is_stopping` returns True."""
    settings = settings or Settings()
    key = settings.read_key()
    registry, admission = Registry(), Admission(settings)
    registry.metrics.queue_size.set_function(lambda: admission.open_requests)
    reloader = Reloader(registry, settings)
    reloader.load_all()
    texts = TextRoutes(registry, admission, settings)
    background = _Background(reloader.reload_forever, registry.probe_forever, texts.watch_forever)
    api = FastAPI(
        title="fenlei",
        summary="Classifies Chinese and English texts, and shows which words decided.",
        version=version("fenlei"),
        lifespan=background.lifespan,
        docs_url=None,  # FastAPI's own page loads its scripts from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
        telemetry={"auto_configure": False},  # The service contacts no other server.
        exception_handlers=dict.fromkeys((HTTPException, RequestError, Exception), _reply_to_error),
    )
    routes.describe_text_routes(api)
    routes.add_model_routes(api, registry)
    routes.add_probes(api, registry, is_stopping)
    pages.add_pages(api)
    if key:
        _describe_key(api)
    app = RequestMiddleware(
        api, texts, registry.metrics, key, settings.access_log, background.start
    )
    return CorsMiddleware(app, settings.cors_origin) if settings.cors_origin else app


class _Background:
    """Runs the periodic jobs, from the lifespan's start or else from the first request."""

    def __init__(self, *jobs: Callable[[], Coroutine[None, None, None]]) -> None:
        self._jobs = jobs
        self._task: asyncio.Task[None] | None = None

    def start(self) -> asyncio.Task[None]:
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())
        return self._task

    async def _run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for job in self._jobs:
                group.create_task(job())

    @asynccontextmanager
    async def lifespan(self, _: FastAPI) -> AsyncIterator[None]:
        self.start()
        yield
        self.start().cancel()


def _describe_key(api: FastAPI) -> None:
    description = api.openapi()  # FastAPI keeps this dictionary and serves it.
    description["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path in description["paths"].keys() - OPEN_PATHS:
        for operation in description["paths"][path].values():
            operation["security"] = [{"key": []}]


async def _reply_to_error(request: Request, error: Exception) -> Response:
    path = quoted(request.scope["path"])
    if isinstance(error, HTTPException) and error.status_code == 405:
        allowed = (error.headers or {})["Allow"]
        message = f"{path} does not take {request.method}. Use {allowed}."
        return error_response(RequestError("method_not_allowed", message), {"allow": allowed})
    if isinstance(error, HTTPException) and error.status_code == 404:
        error = RequestError("not_found", f"There is no route {path}. /docs lists the routes.")
    return error_response(error if isinstance(error, RequestError) else INTERNAL)
