"""The server as a process: a dead engine, what it touches, and stopping."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.helpers.servers import (
    assert_error,
    metrics_of,
    serving,
    wait_for,
)
from tests.helpers.sockets import HEAD, raw, rest_of

SECRET = "my-private-words"
# The real server, with an engine that fails on demand and quotes the request when it does.
FAULTY = f"""
import pathlib
from fenlei.cli import main
from fenlei.inference.engine import Engine
real = Engine.run
def run(engine, work, **options):
    if pathlib.Path("dead").exists() or any(len(each) == 7 for each in work.windows):
        raise RuntimeError({SECRET[:2]!r} + {SECRET[2:]!r})
    return real(engine, work)
Engine.run = run
main()
"""
# The real server, which says when it reaches out or writes.
WATCHED = """
import os, sys
def watch(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    reaches = event in ("socket.connect", "socket.sendto", "socket.gethostbyname", "os.mkdir")
    if reaches or (writes and arguments[0] != os.devnull):
        print("caught", event, arguments, file=sys.stderr)
sys.addaudithook(watch)
from fenlei.cli import main
main()
"""


def test_a_failed_run_fails_alone_and_a_dead_engine_fails_health(models_folder, tmp_path):
    with serving(
        models_folder / "blend", program=[sys.executable, "-c", FAULTY], cwd=tmp_path
    ) as server:
        with ThreadPoolExecutor(8) as callers:
            replies = list(
                callers.map(lambda n: server.post("/classify", text="soup " * n), [6, 7, 8] * 10)
            )
        assert [each.status_code for each in replies] == [200, 500, 200] * 10
        assert replies[1].headers["x-request-id"] in server.log and "RuntimeError" in server.log
        assert SECRET not in server.log + replies[1].text
        assert server.client.get("/health").status_code == 200
        (tmp_path / "dead").touch()
        wait_for(lambda: server.client.get("/health").status_code == 503)
        assert_error(server.client.get("/ready"), 503, "unavailable")
        assert metrics_of(server.client.get("/metrics").text)["engine_up", "cpu", "blend"] == 0


def test_the_service_connects_to_nothing_and_writes_no_file(models_folder):
    with serving(
        models_folder / "blend",
        program=[sys.executable, "-B", "-c", WATCHED],
        HOME="/nowhere",
        TMPDIR="/nowhere",
    ) as server:
        server.ask("/attention", text="酸菜鱼 https://example.com " * 999)
        for path in ("/", "/docs", "/metrics", "/models"):
            server.client.get(path).raise_for_status()
        assert "caught" not in server.log


def test_sigterm_under_load_answers_every_accepted_request(models_folder):
    with serving(models_folder / "iablstm", FENLEI_STOP_DELAY="2") as server:

        def ask_until_refused(repeats):
            statuses = []
            while True:
                try:
                    statuses.append(server.post("/classify", text="soup " * repeats).status_code)
                except httpx.ConnectError:
                    return statuses
                except httpx.ReadError:  # It connected in the instant in which the port closed.
                    assert server.process.wait(30) == 0
                    return statuses

        with ThreadPoolExecutor(4) as callers:
            asked = [callers.submit(ask_until_refused, n) for n in (1, 1, 100, 10_000)]
            slow = raw(server, HEAD, b'Content-Length: 16\r\n\r\n{"text": ')
            server.process.send_signal(signal.SIGTERM)
            wait_for(lambda: server.client.get("/ready").status_code == 503)
            wait_for(lambda: any(each.done() for each in asked))
            slow.sendall(b'"soup"}')
            assert b'"label":"food"' in rest_of(slow)
            assert all(set(each.result()) == {200} for each in asked)
        assert server.process.wait(30) == 0
