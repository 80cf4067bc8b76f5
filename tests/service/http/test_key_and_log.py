"""The API key, and a log that holds neither the key nor a text."""

import json
from http.client import HTTPConnection

import pytest
from huggingface_hub import InferenceClient
from huggingface_hub.errors import HfHubHTTPError

from tests.helpers.servers import (
    assert_error,
    assert_refused,
    run,
    serving,
)

KEY, SECRET = "s3cret-key", "my-private-words"
BEARER = {"authorization": f"Bearer {KEY}"}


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
