import shutil

import pytest

from fenlei import Classifier
from fenlei.errors import DataError, FenleiError
from fenlei_training.data.word_lists import built_in_stop_words, read_user_words
from tests.helpers.samples import make_reviews, write_rows


def tokens(model, text):
    return [token.text for token in model.attention([text])[0].tokens]


@pytest.mark.parametrize("segmenter", ["rjieba", "jieba"])
def test_a_dictionary_and_stop_words_travel_with_the_model(
    fenlei, tmp_path, models_folder, segmenter, monkeypatch, caplog
):
    monkeypatch.chdir(tmp_path)
    other, text = Classifier.load(models_folder / "mwmpcnn", "cpu"), "我们的电脑键盘和x型快递"
    before = tokens(other, text)
    (tmp_path / "words.txt").write_text("電腦鍵盤 99999 n\r\nＸ型快递\n\nC++ 3\n", "utf-8-sig")
    (tmp_path / "stop.txt").write_text("我們\nTODAY\n", "utf-8")
    (tmp_path / "quick.toml").write_text("epochs = 1\nvector_width = 8\nwidths = [3]\n", "utf-8")
    write_rows(tmp_path / "rows.tsv", [*make_reviews(50), ("today", "food")])
    fenlei(
        *("train", "rows.tsv", "--out", "model", "--config", "quick.toml"),
        *("--user-dict", "words.txt", "--stop-words", "stop.txt", "--vectors", "random"),
        *("--segmenter", segmenter, "--pretrained", "none"),
    )
    assert "Left out 'C++ 3'" in caplog.text
    assert "1 row(s) with no text but stop words" in caplog.text
    moved = shutil.move(tmp_path / "model", tmp_path / "moved")
    (tmp_path / "words.txt").unlink()
    (tmp_path / "stop.txt").unlink()

    model = Classifier.load(moved, "cpu")
    assert model.manifest.settings["widths"] == [3]
    assert tokens(model, text) == ["我们", "的", "电脑键盘", "和", "x型快递"]
    assert (
        tokens(other, text)
        == tokens(Classifier.load(models_folder / "iablstm", "cpu"), text)
        == before
    )
    assert "x型快递" not in before
    with_stops, without, only_stops = model.attention(["Today soup 我们", "soup", "today"])
    assert [token.weight for token in with_stops.tokens] == pytest.approx([0, 1, 0])
    assert with_stops.score == pytest.approx(without.score, abs=1e-5)
    assert only_stops.reason == "unknown_text"


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ("云计算\n云 计算 5\n", "Line 2"),
        ("云计算 -5 n\n", "Line 1"),
        ("云计算 0\n", "above 0"),
        ("云计算,5,n\n", "separated by spaces"),
        ("\n\n", "no Chinese word"),
    ],
)
def test_a_broken_dictionary_gets_its_name_and_its_fault(tmp_path, content, fault):
    (path := tmp_path / "broken.txt").write_text(content, "utf-8")
    with pytest.raises(DataError, match=fault) as caught:
        read_user_words(path)
    assert "broken.txt" in str(caught.value)


def test_a_broken_file_stops_the_command_before_training(fenlei, tmp_path, reviews, monkeypatch):
    monkeypatch.delattr("fenlei_training.fitting.trainer.Trainer.fit")
    (broken := tmp_path / "broken.txt").write_text("soup 1 2 3\nlate 1\n", "utf-8")
    for option in ("--vectors", "--user-dict", "--config"):
        with pytest.raises(FenleiError, match=r"broken\.txt.*ine |ine .*broken\.txt"):
            fenlei(
                "train", reviews, "--out", tmp_path / "m", option, broken, "--pretrained", "none"
            )


def test_the_built_in_stop_words_hold_no_negation():
    assert not {"no", "not", "never", "but", "不", "没", "没有", "无", "别"} & set(
        built_in_stop_words()
    )
