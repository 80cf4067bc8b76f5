"""What real clients send, against a real server on loopback."""

import asyncio
import json
import os
import shutil
import socket
import time

import pytest

from fenlei.http.listener import Acceptor
from fenlei.tokenizer.vocabulary import RESERVED, Vocabulary, bucket_of, pieces_of
from tests.helpers.paths import FORMAT_1
from tests.helpers.servers import (
    JSON_TYPE,
    assert_error,
    metrics_of,
    program,
    run,
    serving,
    wait_for,
)

TEXT = "How do I change my PIN?"
BODY = json.dumps({"text": TEXT}).encode()
OFFER = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"


@pytest.fixture(scope="module")
def demos():
    with serving() as server:
        yield server


@pytest.mark.parametrize("texts", [1, 1000])
@pytest.mark.parametrize(
    "header", ["X-Any: 1", "Transfer-Encoding: chunked", "Expect: 100-continue"]
)
def test_curl_that_offers_http2_is_answered_twice_on_one_connection(demos, texts, header):
    url = f"http://127.0.0.1:{demos.port}/classify"
    done = run(
        *("--http2", "--silent", "--noproxy", "*", "--header", header, "--data-binary", "@-"),
        *("--write-out", r"\n%{num_connects}\n", url, url),
        stdin=json.dumps({"texts": [TEXT + " " * 150] * texts}),
        program=[program("curl")],
    )
    lines = done.stdout.splitlines()
    assert lines[1::2] == ["1", "0"]
    for reply in lines[::2]:
        assert [each["label"] for each in json.loads(reply)["results"]] == ["change_pin"] * texts


def offering(offer=OFFER):
    return b"POST /classify HTTP/1.1\r\nHost: x\r\n%bContent-Length: %d\r\n\r\n%b" % (
        *(offer, len(BODY), BODY),
    )


def exchange(server, *packets):
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for packet in packets:
            connection.sendall(packet)
            time.sleep(0.02)
        with connection.makefile("rb") as replies:
            return replies.read()


@pytest.mark.parametrize("cut", [0, 30, 70, -len(BODY) - 2, -len(BODY), -5])
def test_an_offer_to_upgrade_is_declined_wherever_the_packets_end(demos, cut):
    last = offering(b"Connection: close, Upgrade\r\nUpgrade: websocket\r\n")
    first = offering()
    replies = exchange(demos, first[:cut], first[cut:] + offering(b"") + offering() + last)
    assert (
        replies.count(b"HTTP/1.1 200 ") == replies.count(b'"label":"change_pin","score"') / 2 == 4
    )


def test_a_tunnel_is_refused(demos):
    reply = exchange(demos, b"CONNECT / HTTP/1.1\r\nHost: x\r\n\r\n")
    assert reply.startswith(b"HTTP/1.1 400 ") and JSON_TYPE.encode() in reply


@pytest.mark.parametrize("route", ["/predict", "/predict/", "/predict/banking-en"])
@pytest.mark.parametrize(
    "more", [{"parameters": None}, {"parameters": {"truncation": True}}, {"truncation": True}]
)
def test_predict_takes_the_default_model_and_what_clients_add(demos, route, more):
    assert demos.ask(route, inputs=TEXT, **more) == demos.ask("/predict/banking-en", inputs=TEXT)


@pytest.mark.parametrize(
    "url",
    [
        "/classify?min_score=0.9",
        "/classify?a=1&minScore=",
        "/classify?thresholds%5Bspam%5D=0.1",
        "/attention?top%5Fk=1",
        "/predict?model=papers-zh",
        "/predict/banking-en?top_k=1",
    ],
)
def test_a_field_in_the_query_is_refused(demos, url):
    assert_error(demos.post(url, text=TEXT), 422, "bad_field", "JSON body")


def test_other_query_parameters_are_passed_over(demos):
    assert demos.ask("/classify?_=17&trace=model&%ff", text=TEXT)["label"] == "change_pin"


def test_every_json_reply_names_its_charset(demos):
    replies = [demos.post("/classify", text=TEXT), demos.post("/predict", inputs=TEXT)]
    replies += map(demos.client.get, ["/models", "/ready", "/openapi.json", "/predict", "/none"])
    assert {reply.headers["content-type"] for reply in replies} == {JSON_TYPE}


@pytest.mark.parametrize("route", ["/classify", "/attention"])
@pytest.mark.parametrize("times", [1, 200])
def test_a_misspelt_word_counts_as_one_unknown_word(demos, route, times):
    def counts():
        found = metrics_of(demos.client.get("/metrics").text)
        return [found["tokens_total", known, "banking-en"] for known in ("true", "false")]

    before = counts()
    demos.ask(route, text="my transferrr paymentt card declinedd " * times)
    assert [now - then for now, then in zip(counts(), before, strict=True)] == [
        2 * times,
        3 * times,
    ]


def test_a_rare_training_word_counts_as_one_known_word():
    entries = [*RESERVED, "soup", bucket_of("courier", 1000), *pieces_of("courier")]
    vocabulary = Vocabulary(entries, buckets=1000)
    ids = vocabulary.look_up(["soup", "courier", "courierr"])
    assert vocabulary.count_words([ids]) == (2, 1)


def test_a_folder_name_that_is_not_utf8_harms_no_other_model(tmp_path):
    shutil.copytree(FORMAT_1 / "blend", tmp_path / "good")
    odd = shutil.copytree(FORMAT_1 / "blend", tmp_path / os.fsdecode(b"caf\xe9"))
    with serving(tmp_path, "--log-format", "json") as server:
        (failure,) = server.client.get("/models").json()["failures"]
        assert "Rename" in failure["message"]
        found = metrics_of(server.client.get("/metrics").text)
        assert found["model_load_failed", failure["name"], "unusable"] == 1
        assert found["engine_up", "cpu", "good"] == 1
        odd.rename(tmp_path / "café")
        wait_for(lambda: not server.client.get("/models").json()["failures"])
        assert server.ask("/classify", text="soup", model="café")["model"] == "café"


def unnamed(server):
    """The version that answers a request that names no model, or else the error's code."""
    reply = server.post("/classify", text="soup").json()
    return reply.get("version") or reply["error"]["code"]


@pytest.mark.parametrize("name", ["mine", "banking-en"])
def test_no_demo_answers_by_default_once_the_user_has_a_model(tmp_path, name):
    folder = tmp_path / "models" / name
    with serving(cwd=tmp_path) as server:
        demo, seen = unnamed(server), []

        def until(is_reached):
            wait_for(lambda: seen.append(unnamed(server)) or is_reached(seen[-1]))

        folder.mkdir(parents=True)
        (folder / "manifest.json").write_text("{half", "utf-8")
        time.sleep(0.01)
        until(lambda _: server.client.get("/models").json()["failures"])
        assert set(seen) == {"unavailable"}
        shutil.copytree(FORMAT_1 / "blend", folder, dirs_exist_ok=True)
        until(lambda answer: answer != "unavailable")
        assert server.ask("/classify", text="soup")["label"] == "food"
        assert server.client.get("/models").json()["default"] == name
        shutil.rmtree(folder)
        until(lambda answer: answer == "unknown_model")
        assert demo not in seen
        assert server.ask("/classify", text="血糖", model="papers-zh")["model"] == "papers-zh"


def test_two_first_models_at_once_leave_no_default(tmp_path):
    for name in ("blend", "textcnn"):
        shutil.copytree(FORMAT_1 / name, tmp_path / "new" / name)
    with serving(cwd=tmp_path) as server:
        (tmp_path / "new").rename(tmp_path / "models")
        wait_for(lambda: unnamed(server) == "model_required")
        assert_error(server.post("/predict", inputs="soup"), 422, "model_required", "/predict/")


class LoopLikeWindows(asyncio.SelectorEventLoop):
    """It cannot watch a socket, and its first caller hangs up before it is accepted."""

    has_failed = False

    def add_reader(self, *_):
        raise NotImplementedError

    async def sock_accept(self, listener):
        if not self.has_failed:
            self.has_failed = True
            raise OSError(64, "The specified network name is no longer available")
        return await super().sock_accept(listener)


def test_the_listener_outlives_a_failed_accept():
    class Greeter(asyncio.Protocol):
        def connection_made(self, transport):
            transport.write(b"hello")
            transport.close()

    async def call():
        listener = socket.create_server(("127.0.0.1", 0))
        acceptor = Acceptor(listener, Greeter)
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        greeting = await asyncio.wait_for(reader.read(), 10)
        writer.close()
        acceptor.close()
        await acceptor.wait_closed()
        return greeting

    with asyncio.Runner(loop_factory=LoopLikeWindows) as runner:
        assert runner.run(call()) == b"hello"
