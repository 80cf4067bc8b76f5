"""No model is lost to a second writer, a wrong option or a folder that has changed."""

import logging
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from fenlei import Classifier
from fenlei.errors import ModelError, SettingError
from fenlei.saving import reserve_destination, write_model
from fenlei_training import train
from tests.helpers.paths import FORMAT_1
from tests.helpers.samples import make_reviews

TEXTS, LABELS = zip(*make_reviews(40), strict=True)
QUICK = {"arch": "textcnn", "epochs": 1, "vector_method": "random", "threads": 1}


@pytest.fixture(scope="module")
def two():
    return [Classifier.load(FORMAT_1 / name, "cpu") for name in ("blend", "textcnn")]


def save_at_once(models, folder, overwrite):
    with ThreadPoolExecutor(len(models)) as pool:
        saves = [pool.submit(model.save, folder, overwrite) for model in models]
    return [each.exception() for each in saves]


def test_saves_at_once_leave_one_whole_model(two, tmp_path):
    for _ in range(10):
        assert save_at_once(two * 2, tmp_path, overwrite=True) == [None] * 4
        saved = Classifier.load(tmp_path, "cpu")
        assert {path.name for path in tmp_path.iterdir()} == {*saved.files, "manifest.json"}


def test_without_overwrite_only_one_of_two_saves_succeeds(two, tmp_path):
    for attempt in range(10):
        errors = save_at_once(two, tmp_path / str(attempt), overwrite=False)
        winner = errors.index(None)
        assert "overwrite=True" in str(errors[1 - winner])
        assert Classifier.load(tmp_path / str(attempt), "cpu").version == two[winner].version


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr("fenlei_training.pipeline._train", lambda *_: pytest.fail("It trained"))


def test_a_second_training_is_refused_before_it_starts(tmp_path, monkeypatch, no_training):
    monkeypatch.setattr("fenlei.saving._SECONDS_TO_WAIT", 0.1)
    out = tmp_path / "new" / "model"
    with reserve_destination(out, False), pytest.raises(ModelError, match="Another process"):
        train(TEXTS, LABELS, out, overwrite=True, **QUICK)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "wrong",
    [
        {"device": "cuda:0"},
        {"recipe": "papre"},
        {"seed": -1},
        {"seed": "1"},
        {"threads": 0},
        {"recall": {"food": "0.9"}},
        {"epocs": 1},
    ],
)
def test_options_are_checked_before_training(wrong, no_training):
    with pytest.raises(SettingError, match=next(iter(wrong))):
        train(TEXTS, LABELS, **QUICK | wrong)


def test_a_model_that_cannot_be_saved_is_kept_elsewhere(tmp_path, monkeypatch, caplog):
    def fail(folder, *model):
        if folder == tmp_path / "model":
            raise ModelError("No space left")
        write_model(folder, *model)

    monkeypatch.setattr("fenlei_training.pipeline.write_model", fail)
    with caplog.at_level(logging.WARNING), pytest.raises(ModelError, match="No space"):
        train(TEXTS, LABELS, tmp_path / "model", **QUICK)
    kept = re.search("but in '(.+)'", caplog.text)[1]
    assert Classifier.load(kept, "cpu").labels == sorted(set(LABELS))
    shutil.rmtree(kept)


def test_a_model_can_be_saved_after_its_folder_was_replaced(two, tmp_path):
    two[0].save(tmp_path / "live")
    loaded = Classifier.load(tmp_path / "live", "cpu")
    two[1].save(tmp_path / "live", overwrite=True)
    loaded.save(tmp_path / "backup")
    assert Classifier.load(tmp_path / "backup", "cpu").version == two[0].version


@pytest.mark.parametrize(
    "table",
    [{"text": TEXTS}, pa.table({"text": TEXTS}), np.array(TEXTS)[:, None], [{"text": "soup"}] * 40],
)
def test_a_table_or_a_mapping_is_not_a_list_of_texts(two, table, no_training):
    for call in (two[0].classify, two[0].attention, lambda texts: train(texts, LABELS)):
        with pytest.raises(TypeError, match="texts"):
            call(table)
