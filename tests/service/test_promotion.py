"""`promote` and `rollback`: whatever fails, is killed or is repeated, a model is live."""

import json
import shutil
import sys
from itertools import count

import pytest

from fenlei.bundle import MANIFEST, read_manifest
from fenlei.errors import DataError, ModelError, SettingError
from fenlei.evaluation.comparison import sign_test
from fenlei.promotion import kept_folder, roll_back
from tests.helpers.kills import is_killed_at, swap
from tests.helpers.paths import FORMAT_1
from tests.helpers.samples import make_reviews, write_rows
from tests.helpers.servers import serving, wait_for
from tests.service.serving.test_swaps import asking, versions

OLD, NEW, THIRD = FORMAT_1 / "textcnn", FORMAT_1 / "blend", FORMAT_1 / "mwmpcnn"


@pytest.fixture
def live(tmp_path):
    return shutil.copytree(OLD, tmp_path / "models/live")


@pytest.fixture(scope="module")
def recent(tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("recent") / "a.tsv", make_reviews(300, seed=7))


def version(folder):
    return read_manifest(folder).version


def content(folder):
    files = {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}
    return files | {MANIFEST: json.loads(files[MANIFEST])}


def kept(live):
    return {version(path.parent) for path in kept_folder(live).glob(f"*/{MANIFEST}")}


def edited(source, folder, **fields):
    path = shutil.copytree(source, folder) / MANIFEST
    path.write_text(json.dumps(json.loads(path.read_bytes()) | fields), "utf-8")
    return folder


def test_repeated_commands_change_nothing_and_no_request_fails(fenlei, live, recent):
    with serving(live.parent) as server, asking(server) as replies:
        for command, model in [
            (("promote", NEW, live, "--test", recent), NEW),
            (("rollback", live), OLD),
        ]:
            assert "nothing changed" not in fenlei(*command)
            assert "nothing changed" in fenlei(*command)
            wait_for(lambda own=model: replies and replies[-1]["version"] == version(own))
            assert content(live) == content(model)
        assert versions(server) == {"live": version(OLD)}
        assert "Cannot load" not in server.log
    assert kept(live) == {version(OLD), version(NEW)}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
# The forked child only reads and writes files, so it needs no lock that another thread holds.
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("is_rollback", [False, True])
def test_a_kill_at_any_step_loses_nothing(is_rollback, tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)  # It is slow, and a kill does not need it.
    start, seen = shutil.copytree(THIRD, tmp_path / "start/live"), set()
    for model in [OLD, NEW][: 1 + is_rollback]:
        swap(model, start)
    before, after = (NEW, OLD) if is_rollback else (OLD, NEW)
    for step in count():
        live = shutil.copytree(start.parent, tmp_path / str(step)) / "live"
        function, *arguments = (roll_back, live) if is_rollback else (swap, NEW, live)
        if not is_killed_at(step, function, *arguments):
            break
        seen.add(version(live))
        assert kept(live) | {version(live)} >= {version(before), version(THIRD)}
        function(*arguments)
        assert content(live) == content(after)
        roll_back(live)
        assert content(live) == content(OLD)
    assert seen == {version(OLD), version(NEW)}


def test_a_gate_that_fails_writes_nothing(fenlei, live, recent, tmp_path, caplog):
    swapped = edited(NEW, tmp_path / "swapped", labels=["food", "device", "delivery"])
    printed = fenlei("promote", swapped, live, "--test", recent, status=3)
    assert "food -> delivery (true: food)" in printed and "--max-drop 1." in caplog.text
    trained_on = json.loads((FORMAT_1 / "answers.json").read_bytes())["models"]["blend"]
    for rows, reason in [
        ([(trained_on["trained_on"], "delivery")], "neither has seen"),
        ([("soup for a late friend", "unheard of")], "Neither model gets any row right"),
    ]:
        fenlei("promote", NEW, live, "--test", write_rows(tmp_path / "a.tsv", rows), status=3)
        assert reason in caplog.text
    with pytest.raises(DataError):
        fenlei("promote", NEW, live, "--test", tmp_path / "missing.tsv")
    with pytest.raises(SettingError, match="same folder"):
        fenlei("promote", live, live, "--test", recent)
    for folders in [(tmp_path / "missing", live), (NEW, live.with_name("missing"))]:
        with pytest.raises(ModelError, match="no such folder"):
            fenlei("promote", *folders, "--test", recent)
    with pytest.raises(ModelError, match="nothing to roll back"):
        fenlei("rollback", live)
    assert (content(live), list(live.parent.iterdir())) == (content(OLD), [live])


@pytest.mark.parametrize(
    "target",
    [{"recalls": {"food": 0.9}}, {"training": {"recalls": ["A text gets 'food' from a score"]}}],
)
def test_a_label_with_a_recall_target_must_keep_its_recall(
    target, fenlei, recent, tmp_path, caplog
):
    live = edited(NEW, tmp_path / "live", thresholds={"food": 0.2}, **target)
    new = edited(NEW, tmp_path / "new", thresholds={"food": 0.9})
    promote = ("promote", new, live, "--test", recent, "--max-drop", 100)
    assert "label with a recall target" in fenlei(*promote, status=3)
    assert "The recall of 'food' fell" in caplog.text
    evaluate = ("evaluate", new, recent, "--against", live, "--max-drop", 100, "--json")
    (food,) = json.loads(fenlei(*evaluate, status=3))["against"]["recalls"]
    assert food["lost"] == round(food["rows"] * (food["old"] - food["new"])) > 0
    with pytest.raises(SettingError, match="recall target are: 'food'"):
        fenlei(*promote, "--ignore-recall", "device")
    assert "The gate passed" in fenlei(*promote, "--ignore-recall", "food")


def test_the_sign_test_gives_binomial_probabilities():
    found = [sign_test(*counts) for counts in [(0, 0), (4, 0), (5, 0), (8, 2), (100_001, 100_000)]]
    assert found == pytest.approx([1, 1 / 16, 1 / 32, 56 / 1024, 0.5])


def test_the_live_model_stays_if_it_cannot_be_kept(live):
    kept_folder(live).touch()
    with pytest.raises(ModelError, match="Cannot keep"):
        swap(NEW, live)
    assert content(live) == content(OLD)


def test_rollback_repairs_a_damaged_model_but_not_one_put_there_another_way(live):
    for damage in [lambda: (live / MANIFEST).write_text("{"), lambda: shutil.rmtree(live)]:
        swap(NEW, live)
        damage()
        roll_back(live)
        assert content(live) == content(OLD)
    shutil.copytree(THIRD, live, dirs_exist_ok=True)
    with pytest.raises(ModelError, match="not put there"):
        roll_back(live)
    assert version(live) == version(THIRD)
