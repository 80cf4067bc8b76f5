import random

import numpy as np
import pytest
import torch

from fenlei import Classifier
from fenlei.evaluation.metrics import measure_results
from fenlei.inference.engine import pad_windows
from fenlei.results import Result
from fenlei.tokenizer.vocabulary import RESERVED, Vocabulary
from fenlei_training.architectures.blend.network import Blend
from fenlei_training.architectures.blend.wide.features import Features
from fenlei_training.architectures.blend.wide.layer import Wide, attribute_terms
from fenlei_training.architectures.blend.wide.linear import Linear, Linears
from fenlei_training.config import choose_settings
from fenlei_training.data.tasks import Task
from fenlei_training.fitting.calibration import Calibrator
from fenlei_training.fitting.inputs import prepare_inputs
from fenlei_training.fitting.predicting import window_logits
from fenlei_training.fitting.trainer import Trainer
from fenlei_training.pipeline import Plan, train_model
from tests.helpers.networks import make_job
from tests.helpers.samples import labelled, make_reviews


def train(rows, out, dev=None, **changes):
    settings = choose_settings("blend", pretrained="none", vector_width=24, epochs=3, **changes)
    figures = train_model(
        Plan("blend", settings, threads=1), out, labelled(rows), dev and labelled(dev)
    )
    return Classifier.load(out, "cpu"), figures


def test_the_wide_layer_gives_what_the_linear_classifiers_learned():
    vocabulary = Vocabulary([*RESERVED, *"很好吃", "很好", "好吃", "tasty", "taste", "[ tas]", "!"])
    chooser = random.Random(0)
    texts = [chooser.choices(range(1, len(vocabulary)), k=chooser.randint(1, 9)) for _ in range(60)]
    labels = [(chooser.randrange(3),) for _ in texts]
    features = Features(vocabulary, texts[:20], 16, 3)
    vectors = np.random.default_rng(0).normal(size=(len(vocabulary), 4)).astype(np.float32)
    ids = torch.from_numpy(pad_windows(texts)[0])
    kinds = Linears(features, texts[:20], labels[:20], Task(labels[:20], 3))
    named = kinds.on_names(vectors, {0: [2], 2: [7, 8]})
    for linear in (kinds.svm(0.5, seed=0), kinds.bayes(), kinds.on_vectors(vectors), named):
        wide = Wide(features, linear, most_pairs=1000)
        # Pairs that lost their slot are gone; no pair may take another's weights.
        kept = [
            bool(wide(torch.tensor([[max(tail, 1), head]]))[1].with_next[0, 0].any())
            for tail, head in (divmod(key, len(vocabulary)) for key in features.pair_keys.tolist())
        ]
        assert np.mean(kept) > 0.7 or not linear.pairs.any()
        pruned = Linear(linear.ids, linear.pairs * np.array(kept)[:, None], linear.bias)
        logits, terms = wide(ids)
        np.testing.assert_allclose(logits, pruned.logits(features.count(texts)), atol=0.05)
        direction = torch.tensor([[1.0, -1, 0]]).expand(len(texts), 3)
        pushed = attribute_terms(terms, direction).sum((1, 2))
        torch.testing.assert_close(pushed, ((logits - wide.bias) * direction).sum(1))


def test_a_typo_is_read_by_its_pieces(tmp_path):
    families = {
        "money": ["refund", "refunded", "refunds"],
        "post": ["deliver", "delivery", "delivers"],
    }
    rows = [
        (f"my {w} {n}", label) for label, words in families.items() for w in words for n in range(4)
    ]
    model, _ = train(rows, tmp_path)
    money, post, unknown = model.attention(["my refundd", "my delivry", "zzzzqqq"])
    assert (money.label, post.label, unknown.reason) == ("money", "post", "unknown_text")
    assert [token.text for token in money.tokens] == ["my", "refundd"]


def test_a_small_set_keeps_the_words_that_it_has_once(tmp_path):
    rows = [*make_reviews(18), ("refund", "money"), ("laptops", "device")]
    assert train(rows, tmp_path)[0].classify(["refund"])[0].label == "money"


def test_rows_that_were_trained_on_are_never_reported_as_held_out(tmp_path):
    rows = make_reviews(500)
    model, figures = train(rows, tmp_path / "all")
    assert (list(figures), model.manifest.training["rows"]) == (["estimate"], 500)
    model, figures = train(rows, tmp_path / "kept", train_on_held_out=False)
    assert model.manifest.training["rows"] + figures["dev"].rows == 500
    model, figures = train(rows, tmp_path / "given", dev=make_reviews(50, seed=1))
    assert (list(figures), model.manifest.training["rows"]) == (["dev"], 500)


def test_training_goes_on_from_the_same_vectors():
    """With learning all but stopped, the last epochs must change nothing in the network."""
    settings = choose_settings("blend", pretrained="none", vector_width=8, epochs=1, batch_size=16)
    settings = settings.model_copy(update={"learning_rate": 1e-9, "vector_learning_rate": 1e-9})
    job = make_job(labelled(make_reviews(60)), settings)
    trainer = Trainer(Blend, job, prepare_inputs(job))
    fitted, texts = trainer.fit(), trainer.train.texts
    before = window_logits(fitted.network, texts, fitted.window)
    after = window_logits(trainer.resume(fitted, trainer.train), texts, fitted.window)
    torch.testing.assert_close(after, before)


def test_scores_say_how_often_noisy_labels_are_right(tmp_path):
    chooser, names = random.Random(0), ["food", "delivery", "device"]
    rows = [
        (t, label if chooser.random() < 0.6 else chooser.choice(names))
        for t, label in make_reviews(3000)
    ]
    model, _ = train(rows, tmp_path)
    scores = [each.score for each in model.classify([text for text, _ in make_reviews(300, 1)])]
    assert np.mean(scores) == pytest.approx(0.6 + 0.4 / 3, abs=0.06)


def test_biases_follow_a_dev_file_only_if_it_has_every_label():
    def calibrate(rows):
        task = Task(rows, 3)
        return Calibrator(task, task.targets(rows), torch.arange(len(rows)), True).calibrate(
            torch.zeros(len(rows), 3)
        )

    skewed = [(0,)] * 500 + [(1,)] * 300 + [(2,)] * 200
    assert calibrate(skewed).bias.softmax(0).tolist() == pytest.approx([0.5, 0.3, 0.2], abs=0.02)
    task = Task(skewed, 3)
    partial = Calibrator(task, task.targets(skewed[:800]), torch.arange(800), True)
    assert not partial.calibrate(torch.zeros(800, 3)).bias.any()


@pytest.mark.parametrize(("effort", "members"), [("fast", 1), ("best", 3)])
def test_every_effort_gives_a_model_that_explains_itself(tmp_path, effort, members):
    model, _ = train(make_reviews(400), tmp_path, effort=effort)
    (result,) = model.attention(["we think the soup today"])
    assert (result.label, model.manifest.settings["members"]) == ("food", members)
    assert max(result.tokens, key=lambda token: token.contribution).text == "soup"
    assert sum(token.weight for token in result.tokens) == pytest.approx(1, abs=1e-5)


def test_calibration_error_and_the_share_answered_at_each_min_score():
    answers = [("a", 0.95), ("b", 0.95), ("a", 0.6), (None, 0)]
    figures = measure_results([("a",)] * 4, [Result(*each, None, []) for each in answers])
    assert figures.calibration_error == pytest.approx((0.9 + 0.4) / 3)
    levels = {each.min_score: (each.answered, each.right) for each in figures.by_min_score}
    assert (levels[0], levels[0.9], levels[0.99]) == ((0.75, 2 / 3), (0.5, 0.5), (0, None))
