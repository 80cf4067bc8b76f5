"""Reads request bodies, within bounds on each and on all that are still arriving."""

import asyncio

from starlette.types import Receive

from fenlei.http.admission import SMALL_REQUEST, overloaded, too_large
from fenlei.http.errors import RequestError
from fenlei.http.limits import Limits
from fenlei.http.models import LoadedModels
from fenlei.http.protocol import HUNG_UP, STALLED

_LARGEST_BODIES_AT_ONCE = 8
_FEWEST_BYTES_AT_ONCE = 64 * 2**20
# A character takes at most 12 bytes in JSON, as an escaped pair of surrogates.
_SURELY_LARGE = 12 * SMALL_REQUEST
_LONG_BODY, _LONG_BODIES_A_ROUND = 8192, 3


class Bodies:
    def __init__(self, models: LoadedModels, limits: Limits) -> None:
        self._models = models
        self._readers = asyncio.Semaphore(_LONG_BODIES_A_ROUND)
        self._limits = limits
        self._room = max(_FEWEST_BYTES_AT_ONCE, _LARGEST_BODIES_AT_ONCE * limits.max_body_bytes)

    async def read(self, receive: Receive, declared_bytes: int) -> bytes:
        most = self._limits.max_body_bytes
        chunks: list[bytes] = []
        held = 0
        try:
            while declared_bytes <= most:
                if declared_bytes > _LONG_BODY or held > _LONG_BODY:
                    async with self._readers:  # Or a flood of them would leave no time for answers.
                        await asyncio.sleep(0)
                if not chunks and self._is_hopeless(declared_bytes):
                    raise overloaded()
                message = await receive()
                if message["type"] != "http.request":
                    raise asyncio.CancelledError(HUNG_UP)
                chunks.append(chunk := message["body"])
                if held + len(chunk) > most:
                    break
                if not message.get("more_body"):
                    return b"".join(chunks)
                if len(chunk) > self._room:
                    raise overloaded()
                held += len(chunk)
                self._room -= len(chunk)
        except asyncio.CancelledError as cancelled:
            if STALLED not in cancelled.args or (task := asyncio.current_task()) is None:
                raise
            task.uncancel()
            raise RequestError(
                "timeout",
                f"The body did not arrive within {self._limits.body_timeout:g} seconds. "
                "Send it faster, or raise --body-timeout.",
                {"connection": "close"},
            ) from None
        finally:
            self._room += held
            chunks.clear()  # A refusal's traceback would keep them.
        raise too_large("The body has too many bytes", most, "max-body-bytes")

    def _is_hopeless(self, size: int) -> bool:
        """Under overload, refusing a body unread leaves more time for those that are taken."""
        if SMALL_REQUEST < size <= _SURELY_LARGE or not size:
            return False
        return self._models.are_full(is_large=size > _SURELY_LARGE)
