"""Opens the port, and accepts connections in place of the event loop's own server.

uvloop accepts one connection per round, so a busy server's backlog would fill. On Windows,
asyncio closes the listener for good when one caller hangs up before it is accepted.
"""

import asyncio
import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from fenlei.errors import SettingError, quoted

if sys.platform == "win32":
    from asyncio import ProactorEventLoop as _BaseLoop
else:
    from uvloop import Loop as _BaseLoop

_ACCEPTS_PER_ROUND = 256
_PAUSE_SECONDS = 0.1
_WANTED_OPEN_FILES = 65_536


def listen(host: str, port: int) -> socket.socket:
    """Open the port. Callers that connect while the models load wait for their answer."""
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


def _raise_open_files_limit() -> None:
    """Each connection is an open file, and the usual limit is only 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            wanted = _WANTED_OPEN_FILES if hard < 0 else min(hard, _WANTED_OPEN_FILES)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


class Acceptor:
    """Has the methods of `asyncio.Server` that uvicorn calls."""

    def __init__(self, listener: socket.socket, make: Callable[[], asyncio.Protocol]) -> None:
        self._listener, self._make = listener, make
        self._loop = asyncio.get_running_loop()
        self._starting: set[asyncio.Task[object]] = set()
        self._waiting: asyncio.Task[None] | None = None
        _raise_open_files_limit()
        listener.setblocking(False)
        try:
            self._listen()
        except NotImplementedError:  # The event loop of Windows cannot watch a socket.
            self._waiting = self._loop.create_task(self._accept_forever())

    def _listen(self) -> None:
        if self._listener.fileno() >= 0:
            self._loop.add_reader(self._listener.fileno(), self._accept)

    async def _accept_forever(self) -> None:
        while True:
            try:
                connection, _ = await self._loop.sock_accept(self._listener)
            except OSError:
                await asyncio.sleep(_PAUSE_SECONDS)
            else:
                self._take(connection)

    def _accept(self) -> None:
        for _ in range(_ACCEPTS_PER_ROUND):
            try:
                connection, _ = self._listener.accept()
            except BlockingIOError, ConnectionAbortedError:
                return
            except OSError:  # There are no free files until a connection closes.
                self._loop.remove_reader(self._listener.fileno())
                self._loop.call_later(_PAUSE_SECONDS, self._listen)
                return
            self._take(connection)

    def _take(self, connection: socket.socket) -> None:
        task = self._loop.create_task(self._start(connection))
        self._starting.add(task)
        task.add_done_callback(self._starting.discard)

    async def _start(self, connection: socket.socket) -> None:
        with suppress(OSError):  # The caller has gone already.
            await self._loop.connect_accepted_socket(self._make, connection)

    def close(self) -> None:
        """Serve the callers in the backlog too, because they believe that they are connected."""
        if self._waiting:
            self._waiting.cancel()
        else:
            self._accept()
            self._loop.remove_reader(self._listener.fileno())
        self._listener.close()

    async def wait_closed(self) -> None:
        await asyncio.gather(*self._starting)


class EventLoop(_BaseLoop):
    async def create_server(self, protocol_factory: Any, *_: Any, **options: Any) -> Any:
        return Acceptor(options["sock"], protocol_factory)
