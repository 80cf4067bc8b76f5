import json
import shutil
import socket
import sys
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

from fenlei import Classifier
from fenlei.errors import SettingError
from fenlei_training.embeddings.pretrained.defaults import ENGLISH, MULTILINGUAL, default_encoder
from fenlei_training.embeddings.pretrained.encoder import Encoder
from fenlei_training.embeddings.pretrained.fetching import fetch_encoder
from fenlei_training.embeddings.pretrained.words import word_vectors
from tests.helpers.encoders import SYNONYM, cache_encoder
from tests.helpers.samples import make_reviews, write_rows
from tests.helpers.servers import assert_refused, run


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
    assert model.manifest.training["encoder"] == {
        "name": "made/up",
        "revision": revision,
        "license": "not stated",
    }
    assert "dev" not in model.manifest.training
    assert model.classify([f"we think {SYNONYM}"])[0].label == "food"
    # Only the encoder's own words are cached.
    (vectors,) = (tmp_path / "hub/assets/fenlei").iterdir()
    assert len(np.load(vectors)) == len(
        Encoder(fetch_encoder(str(tiny_encoder)), torch.device("cpu")).whole_words()
    )


def test_a_folder_is_recorded_by_its_name_and_content(fenlei, tiny_encoder, reviews, tmp_path):
    out = tmp_path / "model"
    options = ("--pretrained", tiny_encoder, "--max-words", 500, "--effort", "fast")
    fenlei("train", reviews, "--out", out, *options)
    manifest = (out / "manifest.json").read_text("utf-8")
    assert str(tiny_encoder.parent) not in manifest
    assert json.loads(manifest)["training"]["encoder"]["revision"].startswith("sha256:")
    assert [each.label for each in Classifier.load(out).classify(["快递", "tasty"])] == [
        "delivery",
        "food",
    ]


def test_the_english_encoder_is_downloaded_and_knows_words(real_encoders):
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


@pytest.fixture
def roberta(tmp_path):
    """A real RoBERTa with random weights, whose tokenizer has seen `hotel` only after a space."""
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(["in the hotel", "hot soup"] * 5, show_progress=False)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.RobertaConfig(
        vocab_size=tokenizer.get_vocab_size(), num_hidden_layers=1, **sizes
    )
    model = transformers.RobertaModel(config)
    model.save_pretrained(tmp_path / "roberta")
    tokenizer.save(str(tmp_path / "roberta/tokenizer.json"))
    vector = model.get_input_embeddings().weight.data[tokenizer.token_to_id("Ġhotel")]
    return fetch_encoder(str(tmp_path / "roberta")), (vector / vector.norm()).numpy()


def test_roberta_reads_a_word_as_it_does_inside_a_sentence(roberta):
    files, hotel = roberta
    encoder = Encoder(files, torch.device("cpu"))
    assert "hotel" in encoder.whole_words()
    assert encoder.embed(["hotel"])[0] == pytest.approx(hotel, abs=1e-6)


def test_vectors_cached_without_the_leading_space_are_not_reused(roberta, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "cache"))
    old, new = (Encoder(roberta[0], torch.device("cpu")) for _ in range(2))
    old.word_prefix, words = "", ["hotel", "soup", "the"]
    for encoder in (old, new):
        word_vectors(encoder, words, words, 2)
    first, second = map(np.load, (tmp_path / "cache/fenlei").iterdir())
    assert not np.allclose(first, second)


def test_weights_come_from_the_mirror_even_if_it_is_named_late(tiny_encoder, tmp_path):
    files, commit = {each.name: each.read_bytes() for each in tiny_encoder.iterdir()}, "a" * 40
    listing = [
        {"type": "file", "path": name, "size": len(content), "oid": sha256(content).hexdigest()}
        for name, content in files.items()
    ]
    info = {"id": "made/up", "sha": commit, "siblings": [{"rfilename": name} for name in files]}

    class Mirror(BaseHTTPRequestHandler):
        """It passes on the headers that send hf_xet elsewhere, as real mirrors do."""

        def do_HEAD(self):
            asked.append(self.path)
            described = json.dumps(listing if "/tree/" in self.path else info).encode()
            content = files.get(self.path.rpartition("/")[2], described)
            self.send_response(404 if "xet" in self.path else 200)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("ETag", sha256(content).hexdigest())
            self.send_header("X-Repo-Commit", commit)
            self.send_header("X-Xet-Hash", "b" * 64)
            self.send_header("X-Xet-Refresh-Route", f"{url}/xet-token")
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as mirror:
        url, asked = f"http://127.0.0.1:{mirror.server_port}", []
        Thread(target=mirror.serve_forever, daemon=True).start()
        code = (
            "import os; from fenlei_training.embeddings.pretrained.fetching import fetch_encoder;"
            f"os.environ['HF_ENDPOINT'] = {url!r}; print(fetch_encoder('made/up').revision)"
        )
        variables = {"HF_HOME": str(tmp_path), "HF_HUB_DISABLE_XET": "", "no_proxy": "*"}
        variables["HF_HUB_ETAG_TIMEOUT"] = str(10**10)
        done = run("-c", code, program=[sys.executable], HF_ENDPOINT=f"{url}/early", **variables)
        mirror.shutdown()
    assert done.stdout == f"{commit}\n", done.stderr
    assert [path for path in asked if "xet" in path or "early" in path] == []
