"""Accepts many connections in a round. uvloop takes one, so a busy server's backlog would fill."""

import asyncio
import resource
import socket
from collections.abc import Callable
from contextlib import suppress

_MOST_A_ROUND = 256
_PAUSE_SECONDS = 0.1
_WANTED_OPEN_FILES = 65_536


class Acceptor:
    """It stands in for the `asyncio.Server` that uvicorn would close. Not for Windows."""

    def __init__(self, listener: socket.socket, make: Callable[[], asyncio.Protocol]) -> None:
        self._listener, self._make = listener, make
        self._loop = asyncio.get_running_loop()
        self._starting: set[asyncio.Task[object]] = set()
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # The usual 1,024 is few for a server.
            wanted = _WANTED_OPEN_FILES if hard < 0 else min(hard, _WANTED_OPEN_FILES)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
        listener.setblocking(False)
        self._listen()

    def _listen(self) -> None:
        if self._listener.fileno() >= 0:
            self._loop.add_reader(self._listener.fileno(), self._accept)

    def _accept(self) -> None:
        for _ in range(_MOST_A_ROUND):
            try:
                connection, _ = self._listener.accept()
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError:  # Out of files, until some connection closes.
                self._loop.remove_reader(self._listener.fileno())
                self._loop.call_later(_PAUSE_SECONDS, self._listen)
                return
            task = self._loop.create_task(self._start(connection))
            self._starting.add(task)
            task.add_done_callback(self._starting.discard)

    async def _start(self, connection: socket.socket) -> None:
        with suppress(OSError):  # The caller has gone already.
            await self._loop.connect_accepted_socket(self._make, connection)

    def close(self) -> None:
        """Those in the backlog have connected, as they see it, and are served too."""
        self._accept()
        self._loop.remove_reader(self._listener.fileno())
        self._listener.close()

    async def wait_closed(self) -> None:
        await asyncio.gather(*self._starting)
