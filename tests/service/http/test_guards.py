"""The key, the log, callers that stall, a dead engine, and stopping."""

import json
import select
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPConnection, HTTPResponse

import httpx
import pytest
from huggingface_hub import InferenceClient
from huggingface_hub.errors import HfHubHTTPError

from tests.helpers.servers import (
    JSON_TYPE,
    assert_error,
    assert_refused,
    metrics_of,
    run,
    serving,
    wait_for,
)

KEY, SECRET = "s3cret-key", "my-private-words"
BEARER = {"authorization": f"Bearer {KEY}"}
HEAD = b"POST /classify HTTP/1.1\r\nHost: x\r\n"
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
# The real server, with an engine that takes a tenth of a second for each batch.
SLOW = """
import time
from fenlei.cli import main
from fenlei.inference.engine import Engine
real = Engine.run
Engine.run = lambda engine, work, **_: time.sleep(0.1) or real(engine, work)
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


@pytest.fixture(scope="module")
def locked(models_folder, tmp_path_factory):
    file = tmp_path_factory.mktemp("key") / "key"
    file.write_text(KEY + "\n", "utf-8")
    options = (
        "--api-key-file",
        file,
        "--log-format",
        "json",
        "--access-log",
        "--cors-origin",
        "https://a.example",
    )
    with serving(models_folder / "blend", *options) as server:
        yield server


@pytest.fixture(scope="module")
def impatient(models_folder):
    with serving(models_folder / "blend", "--body-timeout", 1) as server:
        yield server


def raw(server, *parts):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    for part in parts:
        connection.sendall(part)
    return connection


def rest_of(connection):
    with connection:
        return b"".join(iter(lambda: connection.recv(65536), b""))


PATHS = """
/classify /attention /predict/blend /models /metrics /metrics/ //metrics /%6detrics /METRICS
/health/../metrics /health/%2e%2e/models /metrics?/health /metrics;/health /docs/../models
"""


@pytest.mark.parametrize("path", PATHS.split())
def test_the_key_is_needed_however_a_path_is_spelt(locked, path):
    for method, given in [
        ("GET", None),
        ("POST", None),
        ("GET", f"Bearer {KEY}x"),
        ("POST", f"Basic {KEY}"),
    ]:
        connection = HTTPConnection("127.0.0.1", locked.port)
        connection.request(
            method, path, '{"text": "soup"}', {"authorization": given} if given else {}
        )
        reply = connection.getresponse()
        assert (reply.status, reply.getheader("www-authenticate")) == (401, "Bearer")
        assert json.load(reply)["error"]["code"] == "unauthorized"
        connection.close()


def test_the_key_opens_everything_and_the_probes_need_none(locked):
    stages = '"enum":["blend","transformer"]'  # The model shares its name with a cascade's stage.
    for path in ("/health", "/ready", "/", "/docs", "/openapi.json"):
        assert "blend" not in locked.client.get(path).raise_for_status().text.replace(stages, "")
    for path in ("/models", "/metrics"):
        assert "blend" in locked.client.get(path, headers={"authorization": f"bearer {KEY}"}).text
    refused = locked.client.post("/classify", headers={"origin": "https://a.example"})
    assert refused.headers["access-control-allow-origin"] == "https://a.example"


def test_a_key_that_is_set_but_empty_does_not_leave_the_server_open(models_folder):
    assert_refused(
        run("serve", models_folder, "--port", 0, FENLEI_API_KEY=""), "FENLEI_API_KEY", "empty"
    )


def test_the_log_is_json_with_request_ids_and_no_text_or_key(locked):
    def send(body, path="/classify", **headers):
        return locked.client.post(path, json=body, headers=BEARER | headers).headers["x-request-id"]

    assert send({"text": f"soup {SECRET}"}, **{"x-request-id": "mine-1"}) == "mine-1"
    made = [
        send({SECRET: 1}, **{"x-request-id": 'a"b c'}),
        send({"inputs": "x"}, f"/predict/{SECRET}"),
    ]
    lines = {each.get("request_id"): each for each in map(json.loads, locked.log.splitlines())}
    assert (
        lines["mine-1"].items() >= {"route": "/classify", "model": "blend", "status": 200}.items()
    )
    assert [lines[each]["status"] for each in made] == [422, 404]
    assert SECRET not in locked.log and KEY not in locked.log and 'a"b c' not in lines


def test_hugging_faces_client_works_unchanged(locked):
    url = f"http://127.0.0.1:{locked.port}/predict/blend"
    client = InferenceClient(model=url, token=KEY)
    expected = locked.client.post("/classify", json={"text": "soup"}, headers=BEARER).json()["top"]
    assert [
        {"label": e.label, "score": e.score} for e in client.text_classification("soup")
    ] == expected
    assert [
        each.label
        for each in client.text_classification("电脑", top_k=1, function_to_apply="softmax")
    ] == ["device"]
    assert client.text_classification("???") == []
    with pytest.raises(HfHubHTTPError, match="401"):
        InferenceClient(model=url, token="other").text_classification("soup")
    many = locked.client.post(url, json={"inputs": ["soup", "laptop"] * 500}, headers=BEARER).json()
    assert [each[0]["label"] for each in many] == ["food", "device"] * 500
    assert_error(
        locked.client.post(url, json={"inputs": [""] * 2049}, headers=BEARER), 413, "too_large"
    )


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
