"""Runs the service on uvicorn."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable, Coroutine
from functools import partial
from types import FrameType
from typing import Any

import uvicorn

from fenlei.errors import SettingError, quoted
from fenlei.http.accepting import Acceptor
from fenlei.http.app import create_app
from fenlei.http.limits import Limits
from fenlei.http.models import LoadedModels
from fenlei.http.protocol import Connection, sweep
from fenlei.http.watching import Watcher

logger = logging.getLogger(__name__)

# With the delay before it, under the 10 seconds that Docker waits before it kills a container.
_DRAIN_SECONDS = 8


class _Server(uvicorn.Server):
    chores: list[Callable[[], Coroutine[None, None, None]]]

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        self._running = [asyncio.create_task(chore()) for chore in self.chores]
        await super().startup([])
        make = partial(Connection, self.config, self.server_state, self.lifespan.state)
        acceptors: list[Any] = [Acceptor(each, make) for each in sockets or []]
        self.servers = acceptors

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # Uvicorn would raise the signal again once drained; a stop that was asked for exits with 0.
        if sig == signal.SIGINT:  # No balancer waits to hear of a Ctrl-C.
            self.config.timeout_lame_duck = 0
        self.force_exit = self.should_exit
        self.should_exit = True


def listen(host: str, port: int) -> socket.socket:
    """Take the port. Callers that come while the models load wait for their answer."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=4096)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise SettingError(
            f"Cannot listen on {quoted(host)}, port {port}: {cause}. "
            "Choose another --port or --host."
        ) from error
    # Connections inherit it. asyncio, which Windows uses, does not set it on such a socket.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run_server(
    listener: socket.socket,
    models: LoadedModels,
    watcher: Watcher,
    limits: Limits,
    origins: list[str],
    key: bytes | None,
    stop_delay: int,
) -> None:
    server: _Server = _Server(
        uvicorn.Config(
            create_app(models, limits, origins, key, is_stopping=lambda: server.should_exit),
            # Named, because `auto` prefers alpha-stage packages when they are installed.
            http=Connection,
            loop="asyncio" if sys.platform == "win32" else "uvloop",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            # Longer than proxies keep an idle connection, or they would reuse a closing one.
            timeout_keep_alive=95,
            timeout_lame_duck=stop_delay,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
    )
    server.chores = [
        watcher.watch_forever,
        models.probe_forever,
        lambda: sweep(server.server_state.connections, limits.body_timeout),
    ]
    # An engine's thread needs the interpreter for a moment between two runs.
    sys.setswitchinterval(0.0002)
    # What is loaded now lives as long as the process: the collector need not walk it again.
    gc.freeze()
    # Requests in flight would set off a collection every few of them, to find nothing.
    gc.set_threshold(20_000)
    host, port, *_ = listener.getsockname()
    # Windows cannot connect to the address that stands for every interface.
    if loopback := {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host):
        logger.info("Listening on every network interface")
        host = loopback
    logger.info("Ready at http://%s:%d", f"[{host}]" if ":" in host else host, port)
    server.run([listener])
