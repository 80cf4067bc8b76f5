import json
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fenlei import Classifier
from tests.helpers.paths import SAVED_MODELS
from tests.helpers.samples import make_reviews
from tests.helpers.servers import assert_error, assert_refused, metrics_of, run, serving

APP = "https://app.example.com"


@pytest.fixture(scope="module")
def strict_server(models_folder):
    """Several models and no default; small limits, some set through the environment."""
    with serving(
        *(models_folder, "--max-body-bytes", 50_000, "--body-timeout", 0.5, "--max-texts", 3),
        FENLEI_MAX_TEXT_CHARACTERS="10",
        FENLEI_MAX_REQUEST_CHARACTERS="25",
        FENLEI_MAX_ATTENTION_CHARACTERS="15",
        FENLEI_CORS_ORIGIN="HTTPS://App.example.com:443/, http://localhost:5173",
    ) as running:
        yield running


def test_the_fields_of_each_reply(server):
    source, result = ["model", "version"], ["label", "score", "reason", "top"]
    explained = [*result, "method", "explains", "tokens"]
    for text in ("soup", "soup " * 1000):
        for route, fields in (("/classify", result), ("/attention", explained)):
            assert list(server.ask(route, text=text)) == source + fields
            batch = server.ask(route, texts=[text])
            assert (list(batch), list(batch["results"][0])) == ([*source, "results"], fields)
    assert server.ask("/attention", text="soup")["method"] == "pooling"
    assert server.ask("/attention", text="soup", model="iablstm")["method"] == "attention"


def test_models_probes_and_docs(server, models_folder):
    listed = server.client.get("/models").json()
    assert [model["name"] for model in listed["models"]] == sorted(SAVED_MODELS)
    assert {
        "name": "mwmpcnn",
        "version": Classifier.load(models_folder / "mwmpcnn", "cpu").version,
        "architecture": "mwmpcnn",
        "task": "single-label",
        "thresholds": {},
        "labels": ["delivery", "device", "food"],
        "text_columns": ["text"],
        "device": "cpu",
    } in listed["models"]
    assert "on device cpu" in server.log
    for path in ("/health", "/ready", "/docs"):
        assert server.client.get(path).status_code == 200
    description = server.client.get("/openapi.json").json()
    described = description["paths"]["/attention"]["post"]
    schema = description["components"]["schemas"]["AttentionRequest"]
    assert {"text", "texts", "model", "top_k", "min_score", "offsets"} <= set(schema["properties"])
    assert {"200", "400", "404", "413", "422", "429"} <= set(described["responses"])


@pytest.mark.parametrize(
    ("body", "status", "code", "word"),
    [
        (b"", 400, "bad_json", "not JSON"),
        (b'{"text": "soup"', 400, "bad_json", "column 16"),
        ('{"text": "很好"}'.encode("gbk"), 400, "bad_json", "UTF-8"),
        (b"[" * 100_000, 400, "bad_json", "too deep"),
        (b"[" * 5_000_000, 413, "too_large", "too many values"),
        (b'{"text": "a", "thresholds": {"drink": 0.5}}', 422, "bad_field", "'food'"),
        (b'{"text": "a", "thresholds": {"food": 2}}', 422, "bad_field", "thresholds"),
        (b'{"top_k": ' + b"9" * 5000 + b"}", 400, "bad_json", "too long"),
        (b'["soup"]', 422, "bad_field", "object"),
        (b"{}", 422, "bad_field", "'texts'"),
        (b'{"text": "a", "texts": ["a"]}', 422, "bad_field", "exactly one"),
        (b'{"txt": "soup"}', 422, "bad_field", "'txt'"),
        (b'{"text": "a", "\\ud83d": 1}', 422, "bad_field", "ud83d"),
        (b'{"text": "a", "offsets": "utf16"}', 422, "bad_field", "'offsets'"),
        (b'{"text": "a", "matrix": true}', 422, "bad_field", "'matrix'"),
        (b'{"text": 7}', 422, "bad_field", "'text'"),
        (b'{"texts": "soup"}', 422, "bad_field", "'texts'"),
        (b'{"texts": ["a", null]}', 422, "bad_field", "'texts[1]'"),
        (b'{"text": "a", "top_k": 0}', 422, "bad_field", "'top_k'"),
        (b'{"text": "a", "top_k": true}', 422, "bad_field", "'top_k'"),
        (b'{"text": "a", "min_score": NaN}', 422, "bad_field", "'min_score'"),
        (b'{"text": "a", "model": "../x"}', 404, "unknown_model", "'iablstm'"),
        (b'{"text": "a", "model": "\\ud83d"}', 404, "unknown_model", "'mwmpcnn'"),
        (json.dumps({"texts": [""] * 2049}), 413, "too_large", "2,048"),
        (json.dumps({"text": "a" * 200_001}), 413, "too_large", "200,000"),
        (json.dumps({"texts": ["a" * 200_000] * 6}), 413, "too_large", "1,000,000"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_a_clear_error_and_the_server_goes_on(server, body, status, code, word):
    assert_error(server.client.post("/classify", content=body), status, code, word)
    assert server.ask("/classify", text="soup")["label"] == "food"
    assert "Traceback" not in server.log


def test_the_matrix_of_at_doucnn(server, models_folder):
    model = Classifier.load(models_folder / "at-doucnn", "cpu")
    # 菜米 is read by its characters, and the last text has two windows.
    texts = ["we think 菜米 the soup is tasty", "soup", "???", "tasty soup " * 40 + " " * 3000]
    results = server.ask("/attention", texts=texts, model="at-doucnn", matrix=True)["results"]
    for result, in_python in zip(results, model.attention(texts, matrix=True), strict=True):
        size = len(result["tokens"])
        matrix = np.reshape(result["matrix"], (size, size))
        np.testing.assert_allclose(matrix, np.reshape(in_python.matrix, (size, size)), atol=1e-5)
        np.testing.assert_allclose(matrix.sum(axis=1), int(size > 1), atol=1e-5)
    assert (results[1]["matrix"], results[2]["matrix"]) == ([[0]], [])
    received = np.array(results[3]["matrix"]).mean(axis=0)
    np.testing.assert_allclose(
        received, [each["weight"] for each in results[3]["tokens"]], atol=1e-5
    )
    assert "matrix" not in server.ask("/attention", text="soup", model="at-doucnn")
    assert server.ask("/attention", text="soup " * 256, model="at-doucnn", matrix=True)["matrix"]
    too_long = server.post("/attention", text="soup " * 257, model="at-doucnn", matrix=True)
    assert_error(too_long, 413, "too_large", "256", "--max-matrix-tokens")
    assert_error(server.post("/attention", text="soup", matrix=True), 422, "bad_field", "at-doucnn")


def test_wrong_routes_and_methods(server):
    assert_error(server.client.get("/nothing"), 404, "not_found", "/docs")
    assert_error(reply := server.client.get("/classify"), 405, "method_not_allowed", "POST")
    assert reply.headers["allow"] == "POST"
    assert_error(server.client.post("/models"), 405, "method_not_allowed", "GET")


def test_several_models_need_a_name(strict_server):
    assert_error(strict_server.post("/classify", text="soup"), 422, "model_required", "'iablstm'")


def test_limits_are_settable_and_inclusive(strict_server):
    for route, texts, option in [
        ("/classify", ["a", "a", "a"], "--max-texts"),
        ("/classify", ["a" * 10], "--max-text-characters"),
        ("/classify", ["a" * 10, "a" * 10, "a" * 5], "--max-request-characters"),
        ("/attention", ["a" * 10, "a" * 5], "--max-attention-characters"),
    ]:
        assert len(strict_server.ask(route, texts=texts, model="iablstm")["results"]) == len(texts)
        over = [*texts, "a"] if option == "--max-texts" else [*texts[:-1], texts[-1] + "a"]
        assert_error(
            strict_server.post(route, texts=over, model="iablstm"), 413, "too_large", option
        )
    for body in (b" " * 50_001, iter([b" " * 30_000] * 2)):
        reply = strict_server.client.post("/classify", content=body)
        assert_error(reply, 413, "too_large", "--max-body-bytes")


def test_a_stalled_body_times_out(strict_server):
    with socket.create_connection(("127.0.0.1", strict_server.port), timeout=30) as connection:
        connection.sendall(b"POST /classify HTTP/1.1\r\nHost: x\r\nContent-Length: 50\r\n\r\n{")
        reply = b"".join(iter(lambda: connection.recv(4096), b""))
    assert reply.startswith(b"HTTP/1.1 408") and b'"code":"timeout"' in reply


def test_a_full_queue_refuses_and_an_idle_server_takes_anything(models_folder):
    with serving(models_folder / "iablstm", "--max-queued-characters", 1000) as server:
        with ThreadPoolExecutor(8) as callers:
            replies = list(
                callers.map(lambda _: server.post("/classify", text="soup " * 40_000), range(8))
            )
        refused = [reply for reply in replies if reply.status_code != 200]
        assert 0 < len(refused) < 8
        for reply in refused:
            assert_error(reply, 429, "overloaded")
            assert reply.headers["retry-after"] == "1"
        assert server.ask("/classify", text="soup " * 40_000)["label"] == "food"


def test_cors_covers_answers_and_errors_for_named_origins_only(strict_server, server):
    def allowed(target, method, path, origin, **options):
        headers = {"origin": origin}
        if method == "OPTIONS":
            headers["access-control-request-method"] = "POST"
            headers["access-control-request-headers"] = "content-type"
        reply = target.client.request(method, path, headers=headers, **options)
        return reply.status_code, reply.headers.get("access-control-allow-origin")

    good = {"json": {"text": "soup", "model": "iablstm"}}
    assert allowed(strict_server, "OPTIONS", "/classify", APP) == (200, APP)
    assert allowed(strict_server, "POST", "/attention", APP, **good) == (200, APP)
    assert allowed(strict_server, "POST", "/classify", APP, content="{") == (400, APP)
    assert allowed(strict_server, "POST", "/classify", APP, content=" " * 50_001) == (413, APP)
    assert allowed(strict_server, "GET", "/x", "http://localhost:5173") == (
        404,
        "http://localhost:5173",
    )
    assert allowed(strict_server, "OPTIONS", "/classify", "https://other.example") == (405, None)
    assert allowed(strict_server, "POST", "/classify", "https://other.example", **good) == (
        200,
        None,
    )
    assert allowed(server, "POST", "/classify", APP, **good) == (200, None)


def test_every_caller_of_a_crowd_gets_its_own_answer(server, models_folder):
    models = [Classifier.load(models_folder / name, "cpu") for name in SAVED_MODELS]

    def check(seed):
        model, job = models[seed % len(models)], ("classify", "attention")[seed % 7 % 2]
        texts = [text for text, _ in make_reviews(300 if seed % 23 == 0 else seed % 4, seed)]
        texts.append(" ".join(texts))
        top_k = seed % 3 + 1
        got = server.ask(f"/{job}", texts=texts, model=model.name, top_k=top_k)["results"]
        expected = model.classify(texts, top_k)
        assert [len(each["top"]) for each in got] == [len(each.top) for each in expected]
        assert [each["score"] for each in got] == pytest.approx(
            [e.score for e in expected], abs=1e-5
        )

    with ThreadPoolExecutor(32) as callers:
        list(callers.map(check, range(400)))


def test_metrics_count_what_was_served(models_folder):
    with serving(models_folder / "mwmpcnn", "--device", "cpu") as server:
        version = server.ask("/classify", texts=["tasty soup", "late zzz", "zzz"])["version"]
        server.post("/classify", text="soup", model="a-name-from-a-request")
        text = server.client.get("/metrics").text
    values = metrics_of(text)
    expected = {
        ("request_duration_seconds_count", "mwmpcnn", "/classify", "200"): 1,
        ("request_duration_seconds_count", "", "/classify", "404"): 1,
        ("queue_duration_seconds_count", "mwmpcnn"): 1,
        ("inference_duration_seconds_count", "mwmpcnn"): 1,
        ("batch_size_sum", "mwmpcnn"): 2,
        ("queue_size",): 0,
        ("predictions_total", "food", "mwmpcnn"): 1,
        ("predictions_total", "", "mwmpcnn"): 1,
        ("model_info", "cpu", "mwmpcnn", version): 1,
        ("tokens_total", "true", "mwmpcnn"): 3,
        ("tokens_total", "false", "mwmpcnn"): 2,
        ("score_count", "mwmpcnn"): 3,
    }
    assert {key: values.get(key) for key in expected} == expected
    assert 'le="0.0001"' in text
    assert "a-name-from-a-request" not in text


def test_mistakes_at_start(server, models_folder, tmp_path):
    serve = ("serve", "--port", 0)
    assert_refused(run(*serve, tmp_path), "holds no model")
    assert_refused(run(*serve, tmp_path / "missing"), "missing", "not a folder")
    assert_refused(run(*serve, models_folder, "--default-model", "x"), "'x'", "'iablstm'")
    assert_refused(run(*serve, "--cors-origin", "app.example.com"), "--cors-origin", "https://")
    assert_refused(run("serve", "--port", server.port), "in use", "--port")
    assert_refused(run("serve", FENLEI_PORT="tcp://x"), "FENLEI_PORT")
