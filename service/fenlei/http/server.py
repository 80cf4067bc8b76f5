"""Runs the service on uvicorn, for `fenlei serve`."""

import asyncio
import gc
import logging
import signal
import sys
from functools import partial
from types import FrameType
from typing import Any

import uvicorn

from fenlei.http.app import create_app
from fenlei.http.listener import EventLoop, listen
from fenlei.http.logs import configure_logs
from fenlei.http.protocol import HttpProtocol
from fenlei.serving.settings import Settings

logger = logging.getLogger(__name__)

# With the default --stop-delay, this stays under the 10 seconds after which Docker kills a process.
_DRAIN_SECONDS = 8
# This is longer than proxies keep an idle connection, or they would reuse one that is closing.
_KEEP_ALIVE_SECONDS = 95


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Exit with 0 after a signal, and skip the delay for load balancers on Ctrl-C."""
        if sig == signal.SIGINT:
            self.config.timeout_lame_duck = 0
        self.force_exit = self.should_exit
        self.should_exit = True


def run_server(settings: Settings) -> None:
    configure_logs(settings.log_format)
    protocol: Any = partial(HttpProtocol, settings.body_timeout)
    with listen(settings.host, settings.port) as listener:
        config = uvicorn.Config(
            create_app(settings, is_stopping=lambda: server.should_exit),
            http=protocol,
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_lame_duck=settings.stop_delay,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        server: _Server = _Server(config)
        _tune_interpreter()
        host, port, *_ = listener.getsockname()
        # Windows cannot connect to the address that stands for every interface.
        if loopback := {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host):
            logger.info("Listening on every network interface")
            host = loopback
        logger.info("Ready at http://%s:%d", f"[{host}]" if ":" in host else host, port)
        with asyncio.Runner(loop_factory=EventLoop) as runner:
            runner.run(server.serve([listener]))


def _tune_interpreter() -> None:
    # An engine's thread needs the GIL for a moment between two runs, and should not wait 5 ms.
    sys.setswitchinterval(0.0002)
    # What is loaded now lives long, so the garbage collector need not walk it again.
    gc.freeze()
    # With the default threshold, every few open requests would start a collection.
    gc.set_threshold(20_000)
