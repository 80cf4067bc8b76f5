"""Models come, change and go under a running server, while callers keep asking."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from fenlei import Classifier
from tests.helpers.servers import assert_error, metrics_of, serving, wait_for

TEXT = "we think soup really late"


@pytest.fixture
def root(models_folder, tmp_path):
    shutil.copytree(models_folder / "textcnn", tmp_path / "models/live")
    return tmp_path / "models"


def versions(server):
    return {each["name"]: each["version"] for each in server.client.get("/models").json()["models"]}


@contextmanager
def asking(server):
    """Gives every reply, once the block has ended."""
    replies, done = [], threading.Event()

    def ask():
        while not done.wait(0.005):
            replies.append(server.ask("/classify", text=TEXT))

    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(ask) for _ in range(2)]
        try:
            yield replies
        finally:
            done.set()
    for caller in callers:
        caller.result()


def test_no_request_fails_and_each_reply_names_the_version_that_made_it(root, models_folder):
    models = {
        name: Classifier.load(models_folder / name, "cpu")
        for name in ("textcnn", "blend", "iablstm", "cnnsvm")
    }
    with serving(root) as server, asking(server) as replies:

        def wait_until_live(name):
            wait_for(lambda: replies and replies[-1]["version"] == models[name].version)

        wait_until_live("textcnn")
        models["blend"].save(root / "live", overwrite=True)
        wait_until_live("blend")
        models["iablstm"].save(root / ".next")
        (root / "live").rename(root / ".old")
        (root / ".next").rename(root / "live")
        wait_until_live("iablstm")
        for _ in range(2):  # The second time, over the very files that it was loaded from.
            shutil.copytree(models["cnnsvm"].folder, root / "live", dirs_exist_ok=True)
            wait_until_live("cnnsvm")
        (root / ".old").rename(root / "added")
        wait_for(lambda: "added" in versions(server))
        shutil.rmtree(root / "added")
        wait_for(lambda: "added" not in versions(server))
        assert_error(server.post("/classify", text=TEXT, model="added"), 404, "unknown_model")
        infos = [
            key for key in metrics_of(server.client.get("/metrics").text) if key[0] == "model_info"
        ]
    assert infos == [("model_info", "cpu", "live", models["cnnsvm"].version)]
    scores = {model.version: model.classify([TEXT])[0].score for model in models.values()}
    assert [each["score"] for each in replies] == pytest.approx(
        [scores[e["version"]] for e in replies], abs=1e-5
    )


def test_the_old_model_goes_on_while_the_new_one_is_unusable(root, models_folder):
    new, live = Classifier.load(models_folder / "blend", "cpu"), root / "live"
    manifest, weights = (
        (new.folder / name).read_bytes() for name in ("manifest.json", new.manifest.weights)
    )
    with serving(live) as server, asking(server):
        before = versions(server)

        def wait_for_failure(reason, words):
            def failure():
                failures = server.client.get("/models").json()["failures"]
                return next(
                    (e for e in failures if e["reason"] == reason and words in e["message"]), None
                )

            wait_for(failure)
            assert versions(server) == before and words in server.log
            assert (
                metrics_of(server.client.get("/metrics").text)["model_load_failed", "live", reason]
                == 1
            )

        (live / "manifest.json").write_text(
            json.dumps(json.loads(manifest) | {"format": 99}), "utf-8"
        )
        wait_for_failure("newer_format", "Upgrade fenlei")
        (live / "manifest.json").write_bytes(manifest)
        wait_for_failure("incomplete", "Copy the whole model")
        (live / new.manifest.weights).write_bytes(weights[:100])
        for name in new.manifest.files - {new.manifest.weights}:
            shutil.copy(new.folder / name, live)
        wait_for_failure("damaged", "is damaged")
        (live / new.manifest.weights).write_bytes(weights)
        wait_for(lambda: versions(server) == {"live": new.version})
        assert server.client.get("/models").json()["failures"] == []


def test_a_broken_model_does_not_keep_the_others_from_starting(root):
    (root / "broken").mkdir()
    (root / "broken/manifest.json").write_text("{", "utf-8")
    with serving(root) as server:
        assert server.ask("/classify", text="soup", model="live")["label"] == "food"
        assert server.client.get("/models").json()["failures"][0]["name"] == "broken"


def test_a_first_model_joins_the_demo_models(models_folder, tmp_path):
    with serving(cwd=tmp_path) as server:
        Classifier.load(models_folder / "blend", "cpu").save(tmp_path / "models/mine")
        wait_for(lambda: "mine" in versions(server))
        assert server.ask("/classify", text="my card", model="banking-en")["model"] == "banking-en"
        assert server.ask("/classify", text="soup")["model"] == "mine"
