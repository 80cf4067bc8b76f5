"""What uvicorn's connections lack: one packet a reply, and an end for callers that stall."""

import asyncio
from collections.abc import Iterable
from time import monotonic
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from fenlei.http.errors import JSON_TYPE, RequestError

# A handler may put its task under this key of the scope, to be cancelled for these reasons.
# The first is a key of the scope too, since nested tasks can lose a cancellation's reason.
TASK = "fenlei.task"
HUNG_UP, STALLED = "the caller hung up", "the body stalled"

_FINAL_HEADS = (b"HTTP/1.1 2", b"HTTP/1.1 4")
_MOST_HEAD_BYTES = 65_536
# At a stop, a connection that has just been made gets this long to send its request.
_LAST_CHANCE_SECONDS = 0.5


class _JoiningTransport:
    """Holds a reply's head for its body. A write costs about as much as classifying."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if self._head or not data.startswith(_FINAL_HEADS):
            data, self._head = self._head + data, b""
            self._transport.write(data)
        else:
            self._head = data

    def flush(self) -> None:
        if self._head and not self.is_closing():
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class Connection(HttpToolsProtocol):
    """`sweep` keeps its deadlines, which costs far less than a timer for each request."""

    transport: Any

    def connection_made(self, transport: Any) -> None:
        joining: Any = _JoiningTransport(transport)
        super().connection_made(joining)
        self._is_receiving = False
        self._head_bytes = 0
        # When the last request began, or its reply was written.
        self._since = monotonic()
        self._unsent = 0
        if self.server_state.lame_duck:
            self.loop.call_later(self.config.timeout_lame_duck, self.shutdown)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self.cycle:
            self.cycle.scope[HUNG_UP] = True  # type: ignore[literal-required]
        self._cancel(HUNG_UP)

    def data_received(self, data: bytes) -> None:
        was_in_head = self._is_in_head()
        try:
            self._parse(data)
        except (HttpParserError, HttpParserUpgrade):
            self._refuse(RequestError("bad_json", "This is not an HTTP/1.1 request. Use http://."))
            return
        self._head_bytes = self._head_bytes + len(data) if was_in_head and self._is_in_head() else 0
        if self._head_bytes > _MOST_HEAD_BYTES:
            self._refuse(RequestError("too_large", "The headers are over 64 KB. Send fewer."))

    def _parse(self, data: bytes | memoryview) -> None:
        """Answer in HTTP/1.1 a request that offers another protocol, as Java's client does.

        The parser stops at the end of such a request's head and would lose the body. A new
        parser therefore reads the head again, without the Upgrade header.
        """
        while True:
            try:
                return self.parser.feed_data(data)
            except HttpParserUpgrade as upgrade:
                data = memoryview(data)[upgrade.args[0] :]
            version = self.parser.get_http_version().encode()
            start = b"%b %b HTTP/%b\r\n" % (self.parser.get_method(), self.url, version)
            kept = [b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade"]
            self.parser = HttpRequestParser(self)
            self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn does.
            self.parser.feed_data(b"".join([start, *kept, b"\r\n"]))

    def _is_in_head(self) -> bool:
        return self._is_receiving and "path" not in self.scope

    def on_message_begin(self) -> None:
        self._is_receiving, self._since = True, monotonic()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._is_receiving = False
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self.transport.flush()
        self._since = monotonic()
        if self.pipeline:
            super().on_response_complete()
        elif not self.transport.is_closing():
            self.flow.resume_reading()

    def shutdown(self) -> None:
        if self.cycle is None or self._is_in_head():
            self.deadline = monotonic()
            self.loop.call_later(_LAST_CHANCE_SECONDS, super().shutdown)
        else:
            super().shutdown()

    def expire(self, now: float, timeout: float) -> None:
        waited, is_answering = now - self._since, self.cycle and not self.cycle.response_complete
        if waited <= timeout:
            return
        if unsent := self.transport.get_write_buffer_size():
            if unsent == self._unsent:  # Its caller has stopped reading.
                self.transport.abort()
            self._unsent, self._since = unsent, now
        elif self._is_receiving and not self.pipeline:
            if self._is_in_head() or not (is_answering and self._cancel(STALLED)):
                self.transport.close()
        elif not is_answering and waited > self.timeout_keep_alive:
            self.transport.close()

    def _cancel(self, reason: str) -> bool:
        task = self.cycle and self.cycle.scope.get(TASK)
        return isinstance(task, asyncio.Task) and task.cancel(reason)

    def _refuse(self, error: RequestError) -> None:
        head = b"content-type: %b\r\nconnection: close\r\ncontent-length: %d\r\n\r\n"
        head %= (JSON_TYPE.encode(), len(error.body))
        self.transport.write(STATUS_LINE[error.status] + head + error.body)
        self.transport.close()


async def sweep(connections: Iterable[Any], timeout: float) -> None:
    while True:
        await asyncio.sleep(min(0.5, timeout / 4))
        now = monotonic()
        for connection in list(connections):
            connection.expire(now, timeout)
