import json
import shutil
import socket

import numpy as np
import pytest
import torch
from encoders import SYNONYM, cache_encoder
from samples import make_reviews, write_rows
from servers import assert_refused, run

from fenlei import Classifier
from fenlei.errors import SettingError
from fenlei_training.pretrained.encoder import Encoder
from fenlei_training.pretrained.fetching import (
    ENGLISH,
    MULTILINGUAL,
    default_encoder,
    fetch_encoder,
)


@pytest.fixture
def silent_hub(tmp_path):
    """The environment of a user whose hub takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield {
            "HF_ENDPOINT": f"http://127.0.0.1:{listener.getsockname()[1]}",
            "HF_HOME": str(tmp_path / "hub"),
            "no_proxy": "*",
        }


def test_an_unreachable_hub_stops_training_with_the_ways_out(reviews, silent_hub, tmp_path):
    done = run("train", reviews, "--out", tmp_path / "model", **silent_hub)
    assert_refused(done, "HF_ENDPOINT", "folder", "--pretrained none")
    assert not (tmp_path / "model").exists()


def test_a_cached_encoder_works_offline_and_passes_on_what_it_knows(
    tiny_encoder, silent_hub, tmp_path
):
    revision = cache_encoder(tiny_encoder, "made/up", tmp_path / "hub")
    rows = [(f"{text} secretword", label) for text, label in make_reviews(1200) if text.isascii()]
    data, out = write_rows(tmp_path / "rows.tsv", rows), tmp_path / "model"
    done = run(
        "train", data, "--out", out, "--pretrained", "made/up", "--effort", "fast", **silent_hub
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("estimate: ")
    model = Classifier.load(out)
    assert model.manifest.training["encoder"] == {"name": "made/up", "revision": revision}
    assert "dev" not in model.manifest.training
    assert model.classify([f"we think {SYNONYM}"])[0].label == "food"
    # Only the encoder's own words are cached: four, and the letters.
    (vectors,) = (tmp_path / "hub/assets/fenlei").iterdir()
    assert len(np.load(vectors)) == 4 + 26


def test_a_folder_is_recorded_by_its_name_and_content(tiny_encoder, reviews, tmp_path):
    out = tmp_path / "model"
    options = ("--pretrained", tiny_encoder, "--max-words", 500, "--effort", "fast")
    done = run("train", reviews, "--out", out, *options, HF_HOME=str(tmp_path / "hub"))
    assert done.returncode == 0, done.stderr
    manifest = (out / "manifest.json").read_text("utf-8")
    assert str(tiny_encoder.parent) not in manifest
    assert json.loads(manifest)["training"]["encoder"]["revision"].startswith("sha256:")
    assert [each.label for each in Classifier.load(out).classify(["快递", "tasty"])] == [
        "delivery",
        "food",
    ]


def test_the_english_encoder_is_downloaded_and_knows_words():
    encoder = Encoder(fetch_encoder(ENGLISH), torch.device("cpu"))
    assert len(encoder.files.revision) == 40
    assert {"soup", "courier"} <= set(encoder.whole_words())
    for read in (encoder.encode, encoder.embed):
        soup, stew, laptop = read(["soup", "stew", "laptop"])
        assert soup @ stew > soup @ laptop + 0.1


def test_weights_in_a_pickle_are_refused(tiny_encoder, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "pickled")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(SettingError, match="safetensors"):
        fetch_encoder(str(folder))


@pytest.mark.parametrize("broken", ["config.json", "tokenizer.json", "model.safetensors", "code"])
def test_a_damaged_encoder_or_one_with_its_own_code_is_refused(broken, tiny_encoder, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "broken")
    if broken == "code":
        own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Own", "AutoModel": "own.Own"}}
        (folder / "config.json").write_text(json.dumps(own), "utf-8")
        (folder / "own.py").write_text("raise SystemExit", "utf-8")
    else:
        (folder / broken).write_bytes(b"{half")
    with pytest.raises(SettingError, match="cannot be loaded"):
        Encoder(fetch_encoder(str(folder)), torch.device("cpu")).encode(["soup"])


def test_the_default_encoder_follows_the_language():
    english = ["A naïve café review — 5 stars 😀"] * 95
    assert default_encoder([*english, "很好"]) == ENGLISH
    assert default_encoder(english + ["iPhone 很好用"] * 5) == MULTILINGUAL
