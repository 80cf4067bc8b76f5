"""The cascade: what its gate sends on, and when blend is saved alone."""

import logging
import random

import numpy as np
import pytest

from fenlei import Classifier
from fenlei.inference.cascade import combine
from fenlei.inference.options import Options
from fenlei.inference.stages import EarlyResults
from fenlei_training import train
from fenlei_training.architectures.cascade.gate import lowest_margin
from fenlei_training.architectures.cascade.keeping import is_worth_keeping
from tests.helpers.browsers import texts_of, type_into
from tests.helpers.encoders import write_encoder
from tests.helpers.networks import quick_settings
from tests.helpers.samples import FILLER, make_reviews
from tests.helpers.servers import serving, wait_for

QUICK = quick_settings("cascade") | {"threads": 1}
OTHER = {"tasty": "late", "late": "tasty"}


def make_negations(rows, seed=0):
    """One word decides. In one text of eight, a "not" anywhere reverses it."""
    chooser, made = random.Random(seed), []
    for _ in range(rows):
        word, is_negated = chooser.choice(list(OTHER)), chooser.random() < 1 / 8
        words = [
            word,
            *["not"] * is_negated,
            *chooser.choices(FILLER[1][:9], k=chooser.randint(0, 5)),
        ]
        made.append(
            (" ".join(chooser.sample(words, len(words))), OTHER[word] if is_negated else word)
        )
    return made


def train_on_negations(folder, validation):
    encoder = write_encoder(folder / "encoder", layers=2)
    # Blend is held to single words here, so that only the transformer can learn the negation.
    weak = {"pretrained": str(encoder), "filters": 1, "widths": [1], "max_pairs": 0, "epochs": 1}
    rows, dev = (tuple(zip(*each, strict=True)) for each in (make_negations(1500), validation))
    return train(*rows, folder / "gated", dev=dev, **QUICK | weak)


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    return train_on_negations(tmp_path_factory.mktemp("gated"), make_negations(400, seed=1))


def test_only_the_texts_that_blend_gets_wrong_need_the_transformer(gated):
    texts, labels = zip(*make_negations(400, seed=2), strict=True)
    results = gated.classify(texts)
    assert np.mean([a.label == b for a, b in zip(results, labels, strict=True)]) > 0.98
    assert {each.stage for each, text in zip(results, texts, strict=True) if "not" in text} == {
        "transformer"
    }
    assert np.mean([each.stage == "transformer" for each in results]) < 0.3
    assert gated.encode("not")[0] in gated.manifest.cascade.reversals


def test_attention_explains_the_answer_that_was_given(gated):
    texts = ["we think tasty", "we think not tasty", "???"]
    for plain, explained in zip(gated.classify(texts), gated.attention(texts), strict=True):
        assert (explained.stage, explained.explains) == (plain.stage, plain.label)
        assert explained.score == pytest.approx(plain.score, abs=1e-5)
    assert [each.stage for each in gated.attention(texts)] == ["blend", "transformer", "blend"]


def test_sure_texts_are_answered_before_the_transformer_runs(gated):
    steps = gated.steps(["we think tasty", "we think not tasty"], Options())
    run = next(step for step in steps if step)
    early = steps.send(gated.engines[0].run(run))
    assert isinstance(early, EarlyResults)
    assert [each and each.label for each in early.results] == ["tasty", None]


def test_a_very_long_text_stays_with_blend(gated):
    short, long = gated.classify(["not tasty " * 300, "not tasty " * 500])
    assert (short.stage, long.stage) == ("transformer", "blend")


def test_the_playground_names_the_stage(gated, browser):
    with serving(gated.folder) as server:
        browser.get(f"http://127.0.0.1:{server.port}/")
        for text, stage in (("we think tasty", "blend"), ("not tasty", "transformer")):
            type_into(browser, "text", text)
            wait_for(lambda stage=stage: stage in texts_of(browser, "#stage")[0])


def test_http_gives_the_stage_counts_it_and_limits_the_transformers_work(gated):
    with serving(gated.folder, "--max-transformer-tokens", "1000") as server:
        reply = server.ask("/classify", texts=["we think tasty", "not tasty", "not late"])
        assert [each["stage"] for each in reply["results"]] == ["blend", *["transformer"] * 2]
        assert 'fenlei_escalated_total{model="gated"} 2.0' in server.client.get("/metrics").text
        assert server.ask("/classify", text="not late " * 5000)["stage"] == "blend"
        for route, count in (("/classify", 501), ("/attention", 167)):
            refused = server.client.post(route, json={"texts": ["not late"] * count})
            assert refused.status_code == 413
            assert "--max-transformer-tokens" in refused.json()["error"]["message"]
            assert server.ask(route, texts=["not late"] * (count - 1))["results"]


def test_with_few_validation_rows_every_text_is_sent_on(models_folder):
    model = Classifier.load(models_folder / "cascade", "cpu")
    assert {each.stage for each in model.classify([x for x, _ in make_reviews(50)])} == {
        "transformer"
    }
    assert model.manifest.training["dev"]["left_out"] == 0


def test_blend_is_saved_alone_if_the_transformer_adds_nothing(caplog):
    rows, validation = (tuple(zip(*make_reviews(400, seed), strict=True)) for seed in (0, 1))
    with caplog.at_level(logging.WARNING):
        model = train(*rows, dev=validation, **QUICK | {"transformer": {"epochs": 0.1}})
    assert "adds nothing" in caplog.text
    settings = {name: value for name, value in QUICK.items() if name != "transformer"}
    alone = train(*rows, dev=validation, arch="blend", **settings)
    assert (model.manifest.architecture, model.version) == ("blend", alone.version)
    assert not hasattr(model.classify(["soup"])[0], "stage")


def test_a_transformer_that_reads_negation_is_kept_though_no_validation_row_shows_it(tmp_path):
    plain = [row for row in make_negations(400, seed=1) if "not" not in row[0]]
    model = train_on_negations(tmp_path, plain)
    assert [each.label for each in model.classify(["tasty", "not tasty"])] == ["tasty", "late"]


@pytest.mark.parametrize(
    ("brier_gain", "fixed", "broken", "has_few_rows", "has_reversals", "is_kept"),
    [
        (0.01, 3, 5, False, False, True),
        (0, 6, 5, False, False, True),
        (0, 5, 5, False, False, False),
        (0, 1, 1, True, False, True),
        (-0.002, 0, 1, True, False, False),
        (-0.002, 10, 15, False, True, True),
        (-0.02, 10, 30, False, True, False),
    ],
)
def test_what_makes_a_transformer_worth_keeping(
    brier_gain, fixed, broken, has_few_rows, has_reversals, is_kept
):
    kinds = {"has_few_rows": has_few_rows, "has_reversals": has_reversals}
    assert is_worth_keeping(brier_gain, fixed, broken, **kinds) == is_kept


@pytest.mark.parametrize("option", [{"effort": "fast"}, {"pretrained": "none"}])
def test_the_quick_options_mean_blend(option):
    model = train(*zip(*make_reviews(40), strict=True), epochs=1, threads=1, **option)
    assert (model.manifest.architecture, model.manifest.cascade) == ("blend", None)


def test_training_prints_the_share_sent_on_and_the_speed(fenlei, reviews, quick_config, tmp_path):
    printed = fenlei("train", reviews, "--out", tmp_path / "model", "--config", quick_config)
    assert "100% of texts are sent on" in printed and "texts a second" in printed


@pytest.mark.parametrize("seed", range(5))
def test_the_gate_gives_up_no_more_than_it_may_and_sends_no_more_than_it_must(seed):
    first, second = np.random.default_rng(seed).normal(0, 2, (2, 500, 3)).astype(np.float32)
    both, _ = combine(first, second, np.zeros(500, np.float32), (1, 0.5), [0, 0, 0])
    margins = np.diff(np.sort(first)[:, -2:])[:, 0]
    scores = np.exp(both) / np.exp(both).sum(1, keepdims=True)
    losses = scores.max(1) - scores[range(500), first.argmax(1)]
    lowest = lowest_margin(margins, first, both, False, 0.002)
    next_lower = margins[margins < lowest].max()
    assert losses[margins >= lowest].sum() <= 0.002 * 500 < losses[margins >= next_lower].sum()
