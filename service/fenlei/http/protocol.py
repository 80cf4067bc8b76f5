"""The one extension of uvicorn's HTTP protocol, for what neither its options nor an app can do.

- uvicorn loses the body of a request that offers HTTP/2, as Java's client does.
- With httptools, it puts no limit on the size of headers or on the time that they take, and it
  waits for ever for a caller that does not read its reply.
- It writes a reply's head and body separately, and a write costs about as much as classifying.
- At a shutdown, it closes a new connection before the request on it has been read.
"""

import asyncio
from time import monotonic
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from fenlei.http.errors import JSON_TYPE, STATUS, error_body
from fenlei.serving.errors import RequestError

_MAX_HEAD_BYTES = 65_536
# At a shutdown, a new connection gets this long to send its request.
_LAST_REQUEST_SECONDS = 0.5


class _BufferedTransport:
    """Holds what is written until the reply is complete."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._buffer = transport, b""
        self.is_buffering = True
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        self._buffer += data
        if not self.is_buffering:
            self.flush()

    def flush(self) -> None:
        if self._buffer and not self.is_closing():
            self._transport.write(self._buffer)
        self._buffer = b""

    def close(self) -> None:
        self.flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class HttpProtocol(HttpToolsProtocol):
    transport: Any

    def __init__(self, stall_seconds: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._stall_seconds = stall_seconds
        self._is_in_head = self._is_receiving = False
        self._head_bytes = self._unsent_bytes = 0
        # When the last request began, or its reply was written.
        self._since = monotonic()

    def connection_made(self, transport: Any) -> None:
        buffered: Any = _BufferedTransport(transport)
        super().connection_made(buffered)
        self._close_if_stalled()
        if self.server_state.lame_duck:
            self.loop.call_later(self.config.timeout_lame_duck, self.shutdown)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._head_bytes += len(data)
        was_in_head = self._is_in_head
        try:
            self._parse(data)
        except HttpParserError, HttpParserUpgrade:
            self._refuse(RequestError("bad_json", "This is not an HTTP/1.1 request. Use http://."))
            return
        if not (was_in_head and self._is_in_head):
            self._head_bytes = 0
        elif self._head_bytes > _MAX_HEAD_BYTES:
            self._refuse(RequestError("too_large", "The headers are over 64 KB. Send fewer."))

    def _parse(self, data: bytes | memoryview) -> None:
        """The parser stops after a head with `Upgrade`, so parse it again without that header."""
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

    def on_message_begin(self) -> None:
        self._is_in_head = self._is_receiving = True
        self._since = monotonic()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._is_in_head, self._head_bytes = False, 0
        self.transport.is_buffering = not self.expect_100_continue  # That reply cannot wait.
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._is_receiving = False
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self.transport.flush()
        self._since = monotonic()
        if self.pipeline:
            super().on_response_complete()
        elif not self.transport.is_closing():  # Our own timer replaces one for every request.
            self.flow.resume_reading()

    def shutdown(self) -> None:
        if self.cycle is None or self._is_in_head:
            self.retire(within=_LAST_REQUEST_SECONDS)
            self.loop.call_later(_LAST_REQUEST_SECONDS, super().shutdown)
        else:
            super().shutdown()

    def _close_if_stalled(self) -> None:
        """Runs periodically. The app itself answers a request whose body stalls, with 408."""
        interval = min(self._stall_seconds, self.timeout_keep_alive) / 4
        self._timer: asyncio.TimerHandle = self.loop.call_later(interval, self._close_if_stalled)
        waited = monotonic() - self._since
        limit = self._stall_seconds if self._is_receiving else self.timeout_keep_alive
        if unsent := self.transport.get_write_buffer_size():
            if waited > self._stall_seconds:
                if unsent == self._unsent_bytes:
                    self.transport.abort()
                self._unsent_bytes, self._since = unsent, monotonic()
        elif (not self.cycle or self.cycle.response_complete) and waited > limit:
            self.transport.close()

    def _refuse(self, error: RequestError) -> None:
        head = b"content-type: %b\r\nconnection: close\r\ncontent-length: %d\r\n\r\n"
        head %= (JSON_TYPE.encode(), len(body := error_body(error)))
        self.transport.write(STATUS_LINE[STATUS[error.code]] + head + body)
        self.transport.close()
