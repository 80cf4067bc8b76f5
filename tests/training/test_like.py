"""`train --like`: a model is trained again as it was, unless an option says otherwise."""

import shutil

import pytest

from fenlei import Classifier
from fenlei.bundle import read_manifest
from fenlei.errors import ModelError, SettingError
from fenlei.tables.columns import Columns
from fenlei.tables.labelled import read_labelled
from fenlei.tables.writing import write_table
from fenlei_training import train
from fenlei_training.data.dataset import Resources
from fenlei_training.like import EarlierModel
from fenlei_training.planning import Options, make_plan
from tests.helpers.paths import FORMAT_1, ROOT
from tests.helpers.samples import make_reviews, write_rows
from tests.service.test_promotion import edited


@pytest.fixture
def earlier(tmp_path):
    """Makes a model that records these options, without training one."""

    def make(options, without=(), **fields):
        shutil.rmtree(folder := tmp_path / "earlier", ignore_errors=True)
        notes = {"options": make_plan(options).options}
        return EarlierModel(edited(FORMAT_1 / "blend", folder, training=notes, **fields), without)

    return make


def test_the_same_rows_give_the_same_model_and_given_options_win(fenlei, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [["Hello", text, label, "x"] for text, label in make_reviews(400)]
    write_table(tmp_path / "rows.csv", ["text", "Ask", "Team", "label"], rows)
    files = {"words": "好吃的米饭\n", "stop": "we\n", "c.toml": "epochs = 1\nvector_width = 16\n"}
    for name, content in files.items():
        (tmp_path / name).write_text(content, "utf-8")
    options = (
        "--pretrained none --config c.toml --vectors random --user-dict words --stop-words stop "
        "--max-words 500 --recall food=0.9 --recall device=0.8 --seed 5 "
        "--text-column 2 --label-column Team"
    )
    fenlei("train", "rows.csv", "--out", "a", *options.split())
    for name in files:
        (tmp_path / name).unlink()
    fenlei("train", "rows.csv", "--out", "b", "--like", "a")
    first, second = read_manifest(tmp_path / "a"), read_manifest(tmp_path / "b")
    assert (second.version, second.recalls) == (first.version, {"food": 0.9, "device": 0.8})
    assert second.training["options"] == first.training["options"]

    third = train(
        *zip(*make_reviews(400), strict=True),
        like=Classifier.load("b", "cpu"),
        without="stop_words",
        recall={"food": 0.5},
        seed=0,
        vector_width=8,
        threads=1,
    ).manifest
    assert (third.recalls, third.seed) == ({"food": 0.5, "device": 0.8}, 0)
    assert (third.tokenizer.stop_words, [*third.tokenizer.user_words]) == ([], ["好吃的米饭"])
    assert third.settings.items() >= {"vector_width": 8, "epochs": 1}.items()


@pytest.mark.parametrize("option", ["vectors", "corpus", "teacher", "pretrained"])
def test_a_file_is_asked_for_again(option, earlier, tmp_path):
    (path := tmp_path / "private" / "thing").mkdir(parents=True)
    value = {"vectors": [str(path)], "corpus": [path], "teacher": path}.get(option)
    options = (
        Options(resources=Resources(**{option: value}))
        if value
        else Options(settings={"pretrained": str(path)})
    )
    assert "private" not in str(make_plan(options).options)
    with pytest.raises(SettingError, match=f"with --{option} 'thing'.*--without '{option}'"):
        earlier(options).complete(Options())
    again = earlier(options).complete(options)
    assert (again.resources, again.settings) == (options.resources, options.settings)
    assert earlier(options, [option]).complete(Options()).resources == Resources()


@pytest.mark.parametrize(
    ("stored", "given", "expected"),
    [
        # What `fast` chose for `filters` was not asked for.
        ({"effort": "fast"}, {"effort": "normal"}, {"effort": "normal"}),
        ({"pretrained": "none"}, {"effort": "best"}, {"effort": "best"}),
        (
            {"transformer": {"epochs": 2, "window": 64}},
            {"transformer": {"window": 32}},
            {"transformer": {"epochs": 2, "window": 32}},
        ),
    ],
)
def test_a_given_setting_has_its_whole_effect(stored, given, expected, earlier):
    assert earlier(Options(settings=stored)).complete(Options(settings=given)).settings == expected


def test_another_architecture_takes_what_it_has(earlier, caplog):
    model = earlier(Options("mwmpcnn", "paper", {"max_words": 99}))
    assert model.complete(Options()).recipe == "paper"
    assert make_plan(model.complete(Options("blend"))).settings.max_words == 99
    assert model.complete(Options("transformer")).settings == {}
    assert "Left out the settings 'max_words'" in caplog.text


def test_a_table_is_read_as_before_unless_it_plainly_differs(earlier, tmp_path):
    columns = Columns(["3"], "1", is_single=True, encoding="cp1251", no_header=True)
    model = earlier(Options(columns=columns), text_columns=["3"], label_column="1")
    rows = "a/b;7;суп вкусный\na;8;курьер опоздал\nb;9;экран\n"
    for content in [rows.encode("cp1251"), rows.encode(), f"label;id;text\n{rows}".encode()]:
        (path := tmp_path / "rows.csv").write_bytes(content)
        read = read_labelled(path, model.complete_columns(Columns()))
        assert (read.texts[0], read.label_names) == ("суп вкусный", ["a", "a/b", "b"])


def test_labels_are_split_as_before_unless_they_are_others(earlier, tmp_path):
    model = earlier(Options(), task="multi-label", label_separator="|")
    write_table(path := tmp_path / "rows.csv", ["text", "label", "mood"], [["soup", "a|b", "sad"]])
    for given, expected in [
        (Columns(), ([("a", "b")], True)),
        (Columns(is_single=True), ([("a|b",)], False)),
        (Columns(label="mood"), ([("sad",)], False)),
    ]:
        read = read_labelled(path, model.complete_columns(given))
        assert (read.label_sets, read.is_multi) == expected


def test_the_options_of_format_1_are_inferred(tmp_path):
    demo = EarlierModel(ROOT / "service/fenlei/demo/papers-zh", ()).complete(Options())
    assert (demo.arch, demo.settings, demo.resources) == (
        "blend",
        {"max_words": 15000},
        Resources(),
    )
    for folder in FORMAT_1.glob("*/"):
        stored = read_manifest(folder).settings
        settings = make_plan(EarlierModel(folder, ()).complete(Options())).settings
        assert (settings.vector_width, settings.epochs) == (stored["vector_width"], None)

    notes = {"recalls": ["A text gets 'food' from a score"], "vectors": ["glove.txt"]}
    old = edited(FORMAT_1 / "blend", tmp_path / "old", thresholds={"food": 0.2}, training=notes)
    with pytest.raises(SettingError, match=r"--vectors 'glove\.txt'"):
        EarlierModel(old, ()).complete(Options())
    with pytest.raises(SettingError, match="recall target for 'food'"):
        EarlierModel(old, ["vectors"]).complete(Options())
    given = Options(recalls={"food": 0.9})
    assert EarlierModel(old, ["vectors"]).complete(given).recalls == given.recalls


def test_mistakes_stop_before_training(fenlei, tmp_path):
    data = write_rows(tmp_path / "rows.tsv", make_reviews(20))
    targeted = edited(
        FORMAT_1 / "blend",
        tmp_path / "targeted",
        labels=["a", "b", "c"],
        thresholds={"a": 0.2},
        recalls={"a": 0.9},
    )
    damaged = edited(FORMAT_1 / "blend", tmp_path / "damaged", training={"options": {"arch": 1}})
    for options, message in [
        (("--like", tmp_path / "missing"), "no such folder"),
        (("--like", damaged), "damaged"),
        (("--like", targeted), "names 'a'.*--without 'recall'"),
        (("--like", targeted, "--without", "seed"), "'seed'. Use 'labels'"),
        (("--without", "recall"), "--like"),
    ]:
        with pytest.raises((ModelError, SettingError), match=message):
            fenlei("train", data, "--out", tmp_path / "new", *options)
    assert not (tmp_path / "new").exists()
