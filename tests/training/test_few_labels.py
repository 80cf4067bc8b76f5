"""Training from the labels' names, `sample`, and the estimate for a small set."""

import csv
import logging
import zipfile

import numpy as np
import pytest
from huggingface_hub import constants

from fenlei import Classifier
from fenlei.bundle import read_manifest
from fenlei.errors import DataError, SettingError
from fenlei.tables.writing import write_table
from fenlei_training import evaluate, train
from fenlei_training.analysis.sample import _cover, choose_rows
from fenlei_training.architectures.from_names.adapting import Adapter, unit_length
from tests.helpers.networks import quick_settings
from tests.helpers.paths import FORMAT_1
from tests.helpers.samples import make_reviews, write_rows

NAMES = {"food": "", "delivery": "a parcel is late", "device": "a computer"}


def english_reviews(rows, seed):
    made = make_reviews(rows, seed)
    return list(
        zip(*(row for row in made if row[0].isascii() and "123" not in row[0]), strict=True)
    )


(POOL, TRUTH), UNSEEN = english_reviews(1200, seed=0), english_reviews(400, seed=1)


@pytest.fixture(scope="module")
def from_names(default_encoders):
    """On the real encoder, since the tiny one knows no meanings."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(constants, "HF_HUB_CACHE", default_encoders["HF_HUB_CACHE"])
        return train(POOL, label_names=NAMES, threads=1)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = (f"{name}: {description}\n" for name, description in NAMES.items())
    (tmp_path / "names.txt").write_text("".join(lines), "utf-8")
    write_table(tmp_path / "pool.xlsx", ["ID", "Content"], enumerate(POOL))
    return tmp_path


def read_sheet(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_names_alone_make_an_ordinary_model(from_names):
    assert evaluate(from_names, *UNSEEN).accuracy > 0.8
    # No label of the pool was seen, so its rows can still be measured.
    assert evaluate(from_names, POOL, TRUTH).left_out == 0
    (result,) = from_names.attention(["we think tasty noodles"])
    assert result.label == "food"
    assert max(result.tokens, key=lambda token: token.contribution).text in ("tasty", "noodles")
    assert result.score == pytest.approx(
        from_names.classify(["we think tasty noodles", "so " * 99])[0].score, abs=1e-5
    )


def test_a_real_encoder_needs_only_names_and_doubts_other_topics(real_encoders):
    model = train([], label_names=["lostCard", "food_delivery", "weather"], threads=1)
    texts = ["someone stole my visa", "my pizza is late", "will it rain", "who wrote Hamlet"]
    *known, other = model.classify(texts)
    assert [each.label for each in known] == ["lostCard", "food_delivery", "weather"]
    assert other.score < min(0.7, *(each.score for each in known))


def test_two_rounds_on_the_command_line(fenlei, files, from_names, caplog):
    printed = fenlei("train", "pool.xlsx", "--labels", "names.txt", "--out", "model")
    assert "no figure for accuracy, because no row has a label" in printed
    counts = [line.split()[1] for line in printed.splitlines() if line.startswith("'")]
    assert (len(counts), sum(map(int, counts))) == (3, len(POOL))
    assert (
        sum(line.startswith("    0.") or line.startswith("    1.") for line in printed.splitlines())
        == 9
    )

    fenlei("sample", from_names.folder, "pool.xlsx", "--rows", 40, "--out", "sheet.csv")
    sheet = read_sheet(files / "sheet.csv")
    assert list(sheet[0]) == ["ID", "Content", "label", "suggested"]
    assert {row["label"] for row in sheet} == {""}
    assert {row["suggested"] for row in sheet[:6]} == set(NAMES)
    assert len({row["Content"] for row in sheet}) == 40
    for row in sheet[:30]:
        row["label"] = TRUTH[int(row["ID"])].upper()
    write_table(files / "sheet.csv", list(sheet[0]), [list(row.values()) for row in sheet])
    with pytest.raises(DataError, match="exists"):
        fenlei("sample", "model", "pool.xlsx", "--out", "sheet.csv")

    printed = fenlei("train", "pool.xlsx", "sheet.csv", "--like", "model", "--out", "next")
    assert "cross-validation: " in printed and "on 30 rows\nWith 95% confidence" in printed
    assert "different labels" not in caplog.text
    assert read_manifest(files / "next").training["rows"] == 30
    first, second = (evaluate(Classifier.load(files / each), *UNSEEN) for each in ("model", "next"))
    assert second.accuracy > first.accuracy + 0.05
    fenlei("sample", "next", "pool.xlsx", "--rows", 5000, "--out", "rest.csv")
    rest = {row["Content"] for row in read_sheet(files / "rest.csv")}
    assert [row["Content"] in rest for row in sheet] == [False] * 30 + [True] * 10


def test_a_workbook_to_label_has_a_drop_down(fenlei, from_names, files):
    fenlei("sample", from_names.folder, "pool.xlsx", "--out", "sheet.xlsx")
    with zipfile.ZipFile(files / "sheet.xlsx") as workbook:
        assert b'type="list"' in workbook.read("xl/worksheets/sheet1.xml")


def test_sample_takes_any_model_and_skips_labelled_and_empty_rows():
    model = Classifier.load(FORMAT_1 / "blend", "cpu")
    texts = [text for text, _ in [*make_reviews(200, 1), ("", ""), ("???", ""), *make_reviews(50)]]
    has_label = [at % 2 == 0 for at in range(len(texts))]
    for each in (model, Classifier.load(FORMAT_1 / "multi-label", "cpu")):
        chosen = choose_rows(each, texts, has_label, 20)
        assert len(set(chosen)) == 20
        assert all(at % 2 and at not in (200, 201) for at in chosen)
    assert max(choose_rows(model, texts, has_label, 999)) < 200


@pytest.mark.parametrize("seed", range(5))
def test_each_chosen_row_adds_the_most(seed):
    random = np.random.default_rng(seed)
    similar, weights, covered = random.random((30, 30)), random.random(30), random.random(30) / 2
    similar = (similar + similar.T) / 2
    for row in _cover(similar, covered.copy(), weights, 8):
        assert row == (np.maximum(similar, covered) @ weights).argmax()
        covered = np.maximum(covered, similar[row])


@pytest.mark.parametrize("seed", range(3))
def test_adapting_beats_the_names_and_keeps_unequal_shares(seed):
    random, sizes = np.random.default_rng(seed), [1500, 200, 60, 40]
    centres, labels = random.normal(size=(4, 48)), np.repeat(range(4), sizes)
    noisy = (
        centres[labels] + 2 * random.normal(size=(len(labels), 48)),
        centres + random.normal(size=(4, 48)),
    )
    vectors, names = (unit_length(each.astype(np.float32)) for each in noisy)
    adapter = Adapter(vectors, names)
    found = adapter.fit(np.arange(0), np.arange(0)).logits(adapter.centred[:-4]).argmax(1)
    assert (found == labels).mean() > ((vectors @ names.T).argmax(1) == labels).mean()
    assert (found == 0).mean() > 0.7


def test_enough_labelled_rows_train_the_usual_model_with_every_listed_label(caplog):
    caplog.set_level(logging.INFO)
    labels = [*TRUTH[:400], *[None] * (len(POOL) - 400)]
    names = [*NAMES, "weather"]
    model = train(
        POOL, labels, label_names=names, arch="blend", threads=1, **quick_settings("blend")
    )
    assert (model.manifest.architecture, model.labels) == ("blend", sorted(names))
    assert "enough labelled rows" in caplog.text


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"arch": "textcnn"}, SettingError, "textcnn cannot learn from the labels' names"),
        ({"effort": "fast"}, SettingError, "effort='fast'"),
        ({"label_names": ["1", "2", "w2"]}, DataError, "'1', '2' have no word"),
        ({"label_names": ["food"]}, DataError, "at least two"),
        ({"labels": ["fod", None]}, DataError, "Did you mean 'food'"),
        ({"label_names": ()}, TypeError, "label_names"),
    ],
)
def test_what_cannot_work_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        train(["soup", "late"], **{"label_names": NAMES} | options)


def test_a_small_set_is_cross_validated_on_rows_that_each_model_never_saw(
    fenlei, quick_config, tmp_path
):
    random = np.random.default_rng(0)
    rows = [(f"word{at} {'ab'[at % 2]}{at}x", random.choice(["a", "b"])) for at in range(60)]
    options = ("--out", tmp_path / "model", "--pretrained", "none", "--config", quick_config)
    printed = fenlei("train", write_rows(tmp_path / "noise.tsv", rows), *options)
    estimate, interval, _ = printed.splitlines()
    assert estimate.startswith("cross-validation: ") and estimate.endswith("on 60 rows")
    assert float(estimate.split("accuracy ")[1].split("%")[0]) < 70
    assert interval.startswith("With 95% confidence")
