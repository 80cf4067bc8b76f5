"""The HTTP service. `create_app(Settings(...))` returns it as an ASGI application."""

from fenlei.http.app import create_app
from fenlei.serving.settings import Settings

__all__ = ["Settings", "create_app"]
