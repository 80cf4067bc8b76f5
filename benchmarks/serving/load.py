"""An HTTP client for load that accounts for every request: its status, or how it failed."""

import asyncio
import json
import time
from collections import Counter
from dataclasses import dataclass, field


def request(path: str, fields: dict | None = None) -> bytes:
    if fields is None:
        return f"GET {path} HTTP/1.1\r\nHost: x\r\n\r\n".encode()
    body = json.dumps(fields, ensure_ascii=False).encode()
    return f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


@dataclass
class Tally:
    # The seconds that each request took, by its status.
    waits: dict[object, list[float]] = field(default_factory=dict)

    @property
    def counts(self) -> Counter:
        return Counter({status: len(own) for status, own in self.waits.items()})

    def percentile_ms(self, status: object, share: float) -> float:
        waits = sorted(self.waits.get(status, [0]))
        return 1000 * waits[min(len(waits) - 1, int(share * len(waits)))]

    def __str__(self) -> str:
        return "; ".join(
            f"{count:,} got {status} (p99 {self.percentile_ms(status, 0.99):,.0f} ms, "
            f"longest {self.percentile_ms(status, 1):,.0f})"
            for status, count in self.counts.items()
        )


class Client:
    """Keeps its connections, and opens another whenever all are busy."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def send(self, content: bytes, tally: Tally) -> tuple[object, bytes]:
        started, body = time.perf_counter(), b""
        try:
            reader, writer = (
                self._idle.pop()
                if self._idle
                else await asyncio.open_connection("127.0.0.1", self._port)
            )
            writer.write(content)
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            body = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
            status: object = int(head[9:12])
            if b"connection: close" in head:
                writer.close()
            else:
                self._idle.append((reader, writer))
        except (OSError, EOFError) as error:
            status = type(error).__name__
        tally.waits.setdefault(status, []).append(time.perf_counter() - started)
        return status, body

    async def repeat(self, content: bytes, callers: int, seconds: float, pause: float = 0) -> Tally:
        """Each caller waits for its answer before it asks again."""
        tally, end = Tally(), time.perf_counter() + seconds

        async def call() -> None:
            while time.perf_counter() < end:
                await self.send(content, tally)
                await asyncio.sleep(pause)

        await asyncio.gather(*(call() for _ in range(callers)))
        return tally

    async def offer(self, content: bytes, rate: float, seconds: float) -> Tally:
        """At this rate, whether or not answers come."""
        tally, started, sent = Tally(), time.perf_counter(), 0
        async with asyncio.TaskGroup() as group:
            while (elapsed := time.perf_counter() - started) < seconds:
                while sent < rate * elapsed:
                    group.create_task(self.send(content, tally))
                    sent += 1
                await asyncio.sleep(0.002)
        return tally
