import numpy as np
import pytest
import torch

from fenlei import Classifier
from fenlei.inference.engine import pad_windows
from fenlei_training.config import choose_settings
from fenlei_training.layers.convolution import convolve
from fenlei_training.layers.dropout import Dropout
from fenlei_training.pipeline import Plan, train_model
from tests.helpers.formulas import FORMULAS
from tests.helpers.networks import VARIANTS, random_network
from tests.helpers.samples import labelled, make_reviews


@pytest.mark.parametrize(("name", "changes"), VARIANTS, ids=str)
def test_a_padded_batch_follows_the_papers_formulas(name, changes):
    network, settings = random_network(name, 12, 4, **changes), choose_settings(name, **changes)
    texts = [[3, 9, 1, 4, 11, 7, 2, 8, 5], [6], [2, 10], [5, 3, 8, 1]]
    with torch.no_grad():
        logits, weights, *_ = network(*map(torch.from_numpy, pad_windows(texts)))
    for row, ids in enumerate(texts):
        expected_logits, expected_weights = FORMULAS[name](network, settings, ids)
        np.testing.assert_allclose(logits[row], expected_logits, atol=1e-5)
        np.testing.assert_allclose(weights[row, : len(ids)], expected_weights, atol=1e-5)
        assert not weights[row, len(ids) :].any()


@pytest.mark.parametrize(
    ("name", "recipe", "changes"),
    [(name, "default", changes) for name, changes in VARIANTS]
    + [(name, "paper", {}) for name in FORMULAS],
    ids=str,
)
def test_it_overfits_exports_reloads_and_answers_alike_alone_and_in_a_batch(
    name, recipe, changes, tmp_path
):
    rows = make_reviews(24)
    small = {"vector_width": 24, "epochs": 7, "input_dropout": 0}
    if name == "iablstm":
        small |= {"units": 24, "attention_width": 8}
    if recipe == "paper":
        small |= {"vector_method": "random"}
    settings = choose_settings(name, recipe, **small | changes)
    train_model(Plan(name, settings, device="cpu", threads=1), tmp_path, labelled(rows))
    model, texts = Classifier.load(tmp_path, "cpu"), [text for text, _ in rows]
    assert model.manifest.settings == settings.model_dump(mode="json") | {
        "batch_size": settings.batch_size or 16,
        "follow_dev_shares": False,
    }
    for (text, label), together in zip(rows, model.attention(texts), strict=True):
        (alone,) = model.attention([text])
        assert alone.label == together.label == label
        assert alone.score == pytest.approx(together.score, abs=1e-5)
        weights = [token.weight for token in alone.tokens]
        assert [token.weight for token in together.tokens] == pytest.approx(weights, abs=1e-5)


def test_an_svm_head_for_two_labels(tmp_path):
    rows = [row for row in make_reviews(600) if row[1] != "food"]
    plan = Plan("cnnsvm", choose_settings("cnnsvm", vector_width=24, epochs=6), threads=1)
    assert train_model(plan, tmp_path, labelled(rows))["dev"].accuracy == 1


def test_the_convolutions_gradient():
    torch.manual_seed(0)
    inputs = [
        torch.randn(shape).double().requires_grad_() for shape in [(2, 3, 2), (2, 2, 2), (5, 2, 2)]
    ]
    assert torch.autograd.gradcheck(
        lambda x, *kernels: convolve(x, kernels, torch.zeros(4)), inputs
    )


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.25)(torch.ones(301, 333))
    assert float((dropped == 0).float().mean()) == pytest.approx(0.25, abs=0.01)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.01)
