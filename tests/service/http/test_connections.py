"""Callers that stall, hang up, break the protocol or send too much."""

import json
import select
import socket
import sys
import time
from contextlib import ExitStack
from http.client import HTTPResponse

import pytest

from tests.helpers.servers import (
    JSON_TYPE,
    assert_error,
    metrics_of,
    serving,
    wait_for,
)
from tests.helpers.sockets import HEAD, raw, rest_of

# The real server, with an engine that takes a tenth of a second for each batch.
SLOW = """
import time
from fenlei.cli import main
from fenlei.inference.engine import Engine
real = Engine.run
Engine.run = lambda engine, work, **_: time.sleep(0.1) or real(engine, work)
main()
"""


@pytest.fixture(scope="module")
def impatient(models_folder):
    with serving(models_folder / "blend", "--body-timeout", 1) as server:
        yield server


def test_callers_that_stall_are_dropped(impatient):
    in_head = raw(impatient, HEAD)
    in_chunks = raw(impatient, HEAD, b"Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n")
    refused = raw(impatient, HEAD, b"Content-Length: 99999999\r\n\r\n{")
    assert rest_of(in_head) == b""
    assert b'"code":"timeout"' in rest_of(in_chunks)
    assert b'"code":"too_large"' in rest_of(refused)


def test_endless_headers_and_what_is_not_http_get_the_one_error_shape(impatient):
    assert b'{"error":{"code":"bad_json"' in rest_of(raw(impatient, b"\x16\x03\x01 hello"))
    with raw(impatient, HEAD, b"x: ") as connection:
        for _ in range(100):  # Stop at the reply: more data would reset the connection.
            if select.select([connection], [], [], 0.02)[0]:
                break
            connection.sendall(b"a" * 10_000)
        reply = HTTPResponse(connection)
        reply.begin()
        assert (reply.status, reply.getheader("content-type")) == (413, JSON_TYPE)
        assert json.load(reply) == {
            "error": {"code": "too_large", "message": "The headers are over 64 KB. Send fewer."}
        }
    assert impatient.ask("/classify", text="soup")["label"] == "food"


def test_pipelined_and_continued_requests_and_those_that_hang_up(impatient):
    body = b'{"text": "soup"}'
    request = HEAD + b"Content-Length: 16\r\n\r\n" + body
    for _ in range(20):
        raw(impatient, request).close()
    many = json.dumps({"texts": ["tasty soup " * 40] * 2000}).encode()
    with raw(impatient, HEAD, b"Content-Length: %d\r\n\r\n" % len(many), many):
        wait_for(lambda: metrics_of(impatient.client.get("/metrics").text)[("queue_size",)])
    last = HEAD + b"Connection: close\r\nExpect: 100-continue\r\nContent-Length: 16\r\n\r\n"
    with raw(impatient, last) as connection:
        assert connection.recv(99).startswith(b"HTTP/1.1 100")
    assert rest_of(raw(impatient, request * 3 + last + body)).count(b'"label":"food","score"') == 8
    wait_for(lambda: metrics_of(impatient.client.get("/metrics").text)[("queue_size",)] == 0)
    assert "Traceback" not in impatient.log


def test_the_work_of_a_caller_who_hangs_up_is_not_run(models_folder):
    program = [sys.executable, "-c", SLOW]
    with serving(models_folder / "blend", "--threads", 1, program=program) as server:

        def metric(*key):
            return metrics_of(server.client.get("/metrics").text).get(key)

        body = json.dumps({"texts": ["tasty soup " * 40] * 2000}).encode()
        with raw(server, HEAD, b"Content-Length: %d\r\n\r\n" % len(body), body):
            wait_for(lambda: metric("batch_size_sum", "blend"))
        wait_for(lambda: metric("queue_size") == 0)
        time.sleep(0.5)  # The batch that was running ends.
        windows_run = metric("batch_size_sum", "blend")
        time.sleep(0.5)
        assert metric("batch_size_sum", "blend") == windows_run < 2000
        assert metric("request_duration_seconds_count", "blend", "/classify", "200") is None


def test_a_caller_that_does_not_read_its_reply_is_dropped(impatient):
    body = json.dumps({"text": "soup " * 40_000}).encode()
    request = HEAD.replace(b"classify", b"attention") + b"Content-Length: %d\r\n\r\n" % len(body)
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.connect(("127.0.0.1", impatient.port))
        connection.sendall((request + body) * 2)

        def is_reset():
            try:
                connection.send(b"\r\n")
            except ConnectionError:
                return True

        wait_for(is_reset)


def test_the_largest_requests_are_served_on_an_idle_server(impatient):
    assert (
        len(impatient.ask("/classify", texts=["酸菜鱼很好" * 97 + "好好吃"] * 2048)["results"])
        == 2048
    )
    assert len(impatient.ask("/classify", texts=["soup," * 40_000] * 5)["results"]) == 5
    assert len(impatient.ask("/attention", text="soup " * 40_000)["tokens"]) == 40_000


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_input_past_a_limit_is_refused_under_a_memory_cap(models_folder):
    import resource

    with serving(models_folder / "blend") as server, ExitStack() as held:
        server.ask("/classify", text="soup " * 999)
        status = held.enter_context(open(f"/proc/{server.process.pid}/status", encoding="utf-8"))  # noqa: PTH123
        cap = int(status.read().split("VmData:")[1].split()[0]) * 1024 + 250 * 2**20
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
        for body in (
            b"[" * 10**7,
            b"[" + b"[]," * 3_000_000,
            b'{"a":' * 2_000_000,
            iter([b" " * 2**20] * 400),
        ):
            assert_error(server.client.post("/classify", content=body), 413, "too_large")
        for _ in range(60):
            held.enter_context(
                raw(server, HEAD, b"Content-Length: 10000000\r\n\r\n", b" " * 9_000_000)
            )
        assert server.ask("/classify", text="soup")["label"] == "food"
