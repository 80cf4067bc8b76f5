"""The transformer: which encoders it takes, what it stores, and how it is exported."""

import json
import shutil

import numpy as np
import pytest
import transformers

from fenlei import Classifier
from fenlei.errors import SettingError
from fenlei.inference.devices import open_session
from fenlei.inference.engine import Run, pad_windows
from fenlei_training import train
from tests.helpers.encoders import write_encoder
from tests.helpers.networks import quick_settings
from tests.helpers.samples import make_reviews

TEXTS, LABELS = zip(*make_reviews(300), strict=True)


def fit(encoder="auto", texts=TEXTS, labels=LABELS, **changes):
    options = {"arch": "transformer", "pretrained": str(encoder), "threads": 1}
    return train(texts, labels, **options | quick_settings("transformer") | changes)


@pytest.mark.parametrize("kind", ["Roberta", "XLMRoberta", "DistilBert", "MPNet"])
def test_each_kind_of_encoder_is_fine_tuned_and_exported(kind, tmp_path):
    model = fit(write_encoder(tmp_path / "encoder", kind, layers=2), epochs=20)
    texts, labels = zip(*make_reviews(100, seed=1), strict=True)
    assert np.mean([a.label == b for a, b in zip(model.classify(texts), labels, strict=True)]) > 0.9


def test_a_real_encoder_learns_from_ten_rows_and_is_named_with_its_licence(real_encoders):
    good = ["i loved it", "a great film", "wonderful acting", "so much fun", "truly moving"]
    bad = ["i hated it", "a terrible film", "awful acting", "so boring", "truly dreadful"]
    model = train(good + bad, ["good"] * 5 + ["bad"] * 5, arch="transformer", threads=1, epochs=1)
    unseen = ["superb and delightful", "a tedious, ugly mess"]
    results = model.attention(unseen)
    assert [each.label for each in results] == ["good", "bad"]
    assert [token.text for token in results[1].tokens] == ["a", "tedious", ",", "ugly", "mess"]
    for text, together in zip(unseen, model.classify([*unseen, "so " * 200]), strict=False):
        assert model.classify([text])[0].score == pytest.approx(together.score, abs=1e-5)
    assert model.manifest.training["encoder"]["license"] == "mit"


def test_int8_on_the_cpu_is_close_to_the_cuda_graph(models_folder):
    model = Classifier.load(models_folder / "transformer", "cpu")
    stage, windows = model.manifest, [model.encode(text) for text in TEXTS]
    int8 = model.engines[0].run(Run("classify", windows, [-1] * len(windows))).logits
    graph = model.folder / stage.graphs["classify"].cuda
    inputs = dict(zip(("ids", "lengths"), pad_windows(windows), strict=True))
    (floats,) = open_session(graph, model.folder / stage.weights, "cpu").run(None, inputs)
    assert 0 < np.abs(int8 - floats).max() < 0.05 * np.abs(floats).max()


def test_only_the_scripts_of_the_texts_are_kept_and_they_are_kept_whole():
    english = [(text, label) for text, label in make_reviews(100) if text.isascii()]
    models = [
        fit(texts=own, labels=labels, epochs=1)
        for own, labels in (
            zip(*english, strict=True),
            zip(*english[::2], ("zork 666", "food"), strict=True),
        )
    ]
    assert models[0].manifest.vocabulary == models[1].manifest.vocabulary
    assert "电" not in models[0].vocabulary.words
    assert models[0].classify(["电脑"])[0].reason == "unknown_text"


def test_private_tokens_are_masked_and_numbers_can_be_whole_texts():
    model = fit(texts=[*TEXTS, "666"], labels=[*LABELS, "food"], epochs=1)
    assert model.encode("soup a@b.com 4000 1234 5678") == model.encode("soup x@y.org 13800138000")
    assert [each.reason for each in model.classify(["666", "???"])] == [None, "unknown_text"]


def test_a_seed_gives_the_same_model():
    first, again, other = (fit(epochs=1, seed=seed).version for seed in (0, 0, 1))
    assert first == again != other


def test_a_word_list_can_stand_for_the_tokenizer(tiny_encoder, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "plain")
    pieces = json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"]
    (folder / "vocab.txt").write_text("\n".join(sorted(pieces, key=pieces.get)), "utf-8")
    (folder / "tokenizer.json").unlink()
    assert fit(folder, epochs=1).encode("soup 电脑") == fit(epochs=1).encode("soup 电脑")


@pytest.mark.parametrize("arch", ["cascade", "transformer"])
@pytest.mark.parametrize("fault", ["gpt2", "t5", "pickle", "activation"])
def test_a_wrong_encoder_is_refused_before_training(
    arch, fault, tiny_encoder, tmp_path, monkeypatch
):
    for name in ("fitting.trainer.Trainer.fit", "architectures.transformer.fitting.fine_tune"):
        monkeypatch.setattr(f"fenlei_training.{name}", lambda *_: pytest.fail("It trained"))
    folder = shutil.copytree(tiny_encoder, tmp_path / "wrong")
    if fault == "pickle":
        (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    elif fault == "activation":
        model = transformers.AutoModel.from_pretrained(folder, hidden_act="sigmoid")
        model.save_pretrained(folder)
    else:
        transformers.AutoConfig.for_model(fault).save_pretrained(folder)
    with pytest.raises(SettingError, match="Give `pretrained`"):
        train(TEXTS, LABELS, arch=arch, pretrained=str(folder))


def test_the_shortest_window_is_exported_and_loaded():
    assert fit(window=8, epochs=1).classify(["tasty soup " * 20])[0].label
