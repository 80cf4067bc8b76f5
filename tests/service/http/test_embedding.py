"""`create_app` without `fenlei serve`: on plain uvicorn, in a test client, and mounted."""

import shutil
import sys

import httpx
import pytest
from fastapi import FastAPI
from pydantic import ValidationError
from starlette.testclient import TestClient

from fenlei.errors import SettingError
from fenlei.http import Settings, create_app
from tests.helpers.pages import blocks
from tests.helpers.paths import ROOT
from tests.helpers.servers import assert_error, assert_refused, free_port, run, running, wait_for

SMALL, LARGE = {"text": "soup"}, {"text": "soup " * 1000}


def assert_serves(client, prefix=""):
    for body in (SMALL, LARGE, SMALL):
        assert client.post(f"{prefix}/classify", json=body).json()["label"] == "food"
    reply = client.post(f"{prefix}/predict/blend", json={"inputs": "soup"})
    assert reply.json()[0][0]["label"] == "food"
    assert_error(client.post(f"{prefix}/attention", json={}), 422, "bad_field")
    assert_error(client.get(f"{prefix}/nothing"), 404, "not_found")
    assert client.get(f"{prefix}/ready").status_code == 200


def test_plain_uvicorn_takes_its_settings_from_the_environment(models_folder):
    port = free_port()
    command = (sys.executable, "-m", "uvicorn", "--factory", "fenlei.http:create_app")
    with (
        running(*command, "--port", port, FENLEI_DIR=str(models_folder / "blend")),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):

        def is_up():
            try:
                return client.get("/health")
            except httpx.ConnectError:
                return None

        wait_for(is_up)
        assert_serves(client)


def test_the_test_client_works_with_and_without_a_lifespan(models_folder):
    app = create_app(Settings(dir=models_folder / "blend"))
    with TestClient(app) as client:
        assert_serves(client)
    assert_serves(TestClient(app))  # Each request now has an event loop of its own.


def test_a_mounted_app_answers_keeps_its_key_and_reloads(models_folder, tmp_path):
    shutil.copytree(models_folder / "blend", tmp_path / "blend")
    own = FastAPI()
    own.mount("/text", create_app(Settings(dir=tmp_path, api_key="key")))
    with TestClient(own) as client:
        assert_error(client.post("/text/classify", json=SMALL), 401, "unauthorized")
        assert_error(client.get("/text/models"), 401, "unauthorized")
        assert client.get("/text/docs").status_code == 200
        assert client.get("/text/openapi.json").json()["servers"] == [{"url": "/text"}]
        client.headers["authorization"] = "Bearer key"
        assert_serves(client, "/text")
        shutil.copytree(models_folder / "textcnn", tmp_path / "added")
        wait_for(lambda: len(client.get("/text/models").json()["models"]) == 2)


def test_the_described_replies_have_the_fields_of_the_result_classes(models_folder):
    client = TestClient(create_app(Settings(dir=models_folder / "blend")))
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    for route, name in (("/classify", "ClassifyReply"), ("/attention", "AttentionReply")):
        assert schemas[name]["required"] == list(client.post(route, json=SMALL).json())
        assert "labels" in schemas[name]["properties"]
    for name in ("ClassifyReply", "AttentionReply", "Classified", "Explained"):
        assert schemas[name]["properties"]["stage"]["enum"] == ["blend", "transformer"]
    assert "matrix" in schemas["Explained"]["properties"]
    assert "tokens" not in schemas["Classified"]["properties"]


def test_an_argument_overrides_a_variable_and_an_empty_variable_is_unset(monkeypatch):
    variables = {"PORT": "1", "MAX_TEXTS": "7", "THREADS": "", "CORS_ORIGIN": "http://a, http://b/"}
    for name, value in variables.items():
        monkeypatch.setenv(f"FENLEI_{name}", value)
    settings = Settings(port=2)
    assert (settings.port, settings.max_texts, settings.threads) == (2, 7, None)
    assert settings.cors_origin == ["http://a", "http://b"]
    with pytest.raises(ValidationError, match="max_txts"):
        Settings(max_txts=1)
    monkeypatch.setenv("FENLEI_API_KEY", "")
    with pytest.raises(SettingError, match="empty"):
        Settings().read_key()


def test_a_value_out_of_range_is_named():
    assert_refused(run("serve", "--max-texts", 0), "--max-texts", "FENLEI_MAX_TEXTS", "1")


def test_the_manuals_example_runs(tmp_path):
    (code,) = [code for kind, code in blocks(ROOT / "docs/http.md") if kind == "python"]
    assert run("-c", code, program=[sys.executable], cwd=tmp_path).stdout == "change_pin\n"
