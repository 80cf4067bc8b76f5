import gzip
import pickle
import sys
import tracemalloc

import numpy as np
import pytest
from gensim.models import KeyedVectors

from fenlei import Classifier
from fenlei.errors import DataError, SettingError
from fenlei_training import train
from fenlei_training.config import choose_settings
from fenlei_training.data.dataset import Resources
from fenlei_training.embeddings.vectors import choose_sources
from fenlei_training.embeddings.vectors.files import read_vectors
from fenlei_training.fitting.inputs import prepare_inputs
from fenlei_training.pipeline import Plan, train_model
from tests.helpers.networks import make_job
from tests.helpers.samples import labelled, make_reviews

WORDS = ["Soup", "soup", "電腦", "new\u00a0york", "broth", "bob@example.com", "rare", "late"]
VECTORS = np.arange(24, dtype=np.float32).reshape(8, 3) / 4


def saved_by_gensim(path, words=WORDS, vectors=VECTORS, **form):
    keyed = KeyedVectors(vectors.shape[1])
    keyed.add_vectors(words, vectors)
    keyed.save_word2vec_format(str(path), **form)
    return path


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("form", [{}, {"write_header": False}, {"binary": True}], ids=str)
def test_every_form_gives_the_wanted_and_the_most_frequent_words(tmp_path, form, suffix):
    path = saved_by_gensim(tmp_path / f"vectors{suffix}", **form)
    found = read_vectors(path, {"soup", "late"}, most_others=2)
    expected = {"soup": VECTORS[0], "电脑": VECTORS[2], "broth": VECTORS[4], "late": VECTORS[7]}
    np.testing.assert_equal(found, expected)


def test_the_habits_of_fasttext_glove_and_windows(tmp_path):
    (path := tmp_path / "a.vec").write_bytes(
        b"\xef\xbb\xbf3 2\r\nsoup 1 2e-1 \r\n. . . 3 4 \r\n\r\n7 5 6"
    )
    np.testing.assert_allclose(list(read_vectors(path, {"soup"}, 9).values()), [[1, 0.2], [5, 6]])


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (b"soup 1 2 3\nrare 1\n", "Line 2 .* has 1 values, not 3"),
        (b"soup 1 2 3\nrare 1 2 3 4\n", "Line 2 .* has 4 values"),
        (b"soup 1 2 3\nrare 1 NaN 3\n", "Line 2 .* NaN"),
        (b"soup 1 2 1e30\n", "Line 1 .* huge"),
        (b"soup 1 2,5 3\n", "Line 1 .* not a number"),
        (b"5 3\nsoup 1 2 3\n", "has 1 words and its first line says 5"),
        (b"2 3\nsoup " + VECTORS[1].tobytes() + b"rare \0\0", "cut short .* word 2"),
        (b"1 1\nsoup " + np.float32("inf").tobytes(), "Word 1 .* infinite"),
        (b"other 1 2 3\n", "none of the training texts' words"),
        (b"", "Line 1"),
        (pickle.dumps({"soup": [1, 2]}), "pickle"),
        (gzip.compress(b"soup 1 2 3\n" * 99)[:-9], "damaged gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_gets_its_name_and_its_fault(tmp_path, content, fault):
    (path := tmp_path / "broken.vec").write_bytes(content)
    with pytest.raises(DataError, match=fault) as caught:
        read_vectors(path, {"soup"}, most_others=0)
    assert "broken.vec" in str(caught.value)


def test_memory_does_not_grow_with_the_file(tmp_path):
    (path := tmp_path / "large.txt").write_bytes(
        b"".join(b"w%d%b\n" % (n, b" 1" * 50) for n in range(50_000))
    )
    tracemalloc.start()
    found = read_vectors(path, {"w49999"}, most_others=100)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (len(found), peak < path.stat().st_size / 10) == (101, True)


def test_a_model_knows_words_that_only_the_file_has(tmp_path):
    meanings = [["soup", "noodles", "tasty", "broth"], ["courier", "late", "parcel", "postman"]]
    vectors = np.random.default_rng(0).normal(size=(2, 16)).astype(np.float32).repeat(4, axis=0)
    path = saved_by_gensim(tmp_path / "vectors.txt", [*meanings[0], *meanings[1]], vectors)
    plan = Plan("mwmpcnn", choose_settings("mwmpcnn", epochs=4), Resources([str(path)]), threads=1)
    train_model(plan, tmp_path / "model", labelled(make_reviews(400)))
    model = Classifier.load(tmp_path / "model", "cpu")
    assert [each.label for each in model.classify(["broth", "postman"])] == ["food", "delivery"]
    assert model.manifest.training["vectors"] == ["vectors.txt"]


def test_max_words_keeps_training_words_first(tmp_path):
    path = saved_by_gensim(
        tmp_path / "vectors.txt", [f"w{n}" for n in range(99)] + ["soup"], np.ones((100, 3))
    )
    settings = choose_settings("mwmpcnn", "paper", max_words=10)
    # A word that no vector file has is kept only if several texts use it.
    rows = [("soup", "a"), *(("late " * times, "b") for times in range(1, 6))]
    inputs = prepare_inputs(make_job(labelled(rows), settings, Resources([str(path)])))
    assert inputs.vocabulary.words[2:] == ["late", "soup", *(f"w{n}" for n in range(8))]
    assert inputs.tables[0].weight[2:4].tolist() == [[0, 0, 0], [1, 1, 1]]


@pytest.mark.parametrize("method", ["skip-gram", "cbow"])
def test_a_corpus_teaches_words_by_their_company(tmp_path, method):
    lines = [f"we ate hot {word} with a spoon" for word in ("soup", "broth")]
    lines += [f"our {word} rode his bike here" for word in ("courier", "postman")]
    (corpus := tmp_path / "corpus.txt.gz").write_bytes(
        gzip.compress("\n".join(lines * 500).encode())
    )
    rows, settings = (
        labelled([("soup", "a"), ("courier", "b")]),
        choose_settings("mwmpcnn", vector_width=16),
    )
    inputs = prepare_inputs(make_job(rows, settings, Resources([method], [corpus])))
    soup, broth, courier = inputs.tables[0].weight.detach()[
        inputs.vocabulary.look_up(["soup", "broth", "courier"])
    ]
    assert broth @ soup > 0 > broth @ courier


def test_two_tables_come_from_two_methods():
    settings = choose_settings("at-doucnn")
    assert choose_sources([], settings, False) == ["skip-gram", "cbow"]
    assert choose_sources(["cbow"], settings, False) == ["cbow", "skip-gram"]
    assert choose_sources(["random"], settings, False) == ["random", "random"]
    with pytest.raises(SettingError, match="at most 2"):
        choose_sources(["a", "b", "c"], settings, False)


def test_without_gensim_the_remedy_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim.models", None)
    with pytest.raises(SettingError, match=r"install_gensim\.py.*pretrained='auto'"):
        train(["tasty soup", "late parcel"], ["food", "delivery"], arch="textcnn")
