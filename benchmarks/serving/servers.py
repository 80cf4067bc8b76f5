"""Starts a server on loopback for a benchmark."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from typing import NamedTuple


class Server(NamedTuple):
    port: int
    pid: int
    seconds_to_ready: float


@contextmanager
def serving(module: list[str], **environment: str) -> Iterator[Server]:
    """Run `python -m MODULE... --port N` until it takes a request to classify; then stop it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    started = time.perf_counter()
    command = [sys.executable, "-m", *module, "--port", str(port)]
    environment |= {"FENLEI_STOP_DELAY": "0"}
    with subprocess.Popen(
        command, env=os.environ | environment, stderr=subprocess.DEVNULL
    ) as process:
        try:
            while not _answers(port):
                if process.poll() is not None or time.perf_counter() - started > 60:
                    raise SystemExit(f"{module[0]} did not start")
                time.sleep(0.01)
            yield Server(port, process.pid, time.perf_counter() - started)
        finally:
            process.terminate()


def _answers(port: int) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request(
            "POST", "/classify", '{"text": "a"}', {"content-type": "application/json"}
        )
        return connection.getresponse().status in (200, 422)
    except ConnectionError:
        return False
    finally:
        connection.close()
