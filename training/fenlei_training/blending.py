"""Trains `blend`: the network, the linear classifiers, and how much of each to take."""

import logging

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fenlei.tables.scoring import Answer
from fenlei.tokenizer.vocabulary import Vocabulary
from fenlei_training.architectures.blend import Blend, BlendSettings
from fenlei_training.batches import Encoded
from fenlei_training.calibration import calibrate
from fenlei_training.fit import Fitted, Trainer
from fenlei_training.inputs import Inputs
from fenlei_training.layers.rounding import round_rows
from fenlei_training.wide.features import Features
from fenlei_training.wide.layer import Wide
from fenlei_training.wide.linear import Linear, fit_linears

logger = logging.getLogger(__name__)

# What dev splits usually choose. A small one moves them little, and with none they stand.
_USUAL_SHARES = {"network": 0.6, "svm": 0.8, "bayes": 0.22, "vectors": 0.25}
# With this few rows a label, what the vectors know counts for more than what was counted.
_FEW_ROWS_A_LABEL = 12
_SHARES_FOR_FEW_ROWS = {"network": 0.55, "svm": 1.2, "bayes": 0.1, "vectors": 0.55}
_LOG_SHARE_SPREAD = 0.6


def fit_blend(
    trainer: Trainer, inputs: Inputs, settings: BlendSettings, seed: int, refit: bool
) -> Fitted:
    """With `refit`, the dev rows are trained on last, once they have served to choose."""
    train, dev = inputs.train, inputs.dev
    vectors = inputs.tables[0].weight.detach().cpu().numpy().copy()

    def fit_wide(rows: Encoded) -> tuple[Features, dict[str, Linear]]:
        logger.info("Fitting the wide part on %s rows", f"{len(rows.texts):,}")
        features = Features(inputs.vocabulary, rows.texts, settings.window, len(inputs.labels))
        return features, fit_linears(features, rows.texts, rows.labels, vectors, seed)

    fitted = trainer.fit(train, dev)
    features, linears = fit_wide(train)
    is_few = len(train.texts) < _FEW_ROWS_A_LABEL * len(inputs.labels)
    shares = _SHARES_FOR_FEW_ROWS if is_few and inputs.tables[0].from_file else _USUAL_SHARES
    if dev.texts:
        bags, labels = features.count(dev.texts), torch.tensor(dev.labels)
        parts = {name: torch.from_numpy(each.logits(bags)) for name, each in linears.items()}
        parts["network"] = trainer.logits(fitted.network, dev)
        shares = _choose_shares(parts, labels, shares)
        blended = torch.stack([share * parts[name] for name, share in shares.items()]).sum(0)
        fitted.calibration = calibrate(blended, labels, settings.follow_dev_shares)
        fitted.notes["dev_accuracy_of_parts"] = {
            name: float((each.argmax(1) == labels).float().mean()) for name, each in parts.items()
        }
        if refit:
            fitted.estimate = _answers(
                fitted.calibration.apply(blended), dev, inputs.vocabulary, inputs.labels
            )
            logger.info("Training on the held-out rows too")
            both = Encoded(train.texts + dev.texts, train.labels + dev.labels)
            fitted.network = trainer.resume(fitted, both)
            del features, linears
            features, linears = fit_wide(both)
    fitted.notes["shares"] = shares
    assert isinstance(fitted.network, Blend)
    _join(fitted.network, features, linears, shares, settings)
    return fitted


def _choose_shares(
    parts: dict[str, Tensor], labels: Tensor, expected: dict[str, float]
) -> dict[str, float]:
    """The lowest cross-entropy on the dev split, with a prior around the expected shares."""
    stacked = torch.stack(list(parts.values()), 2).double()
    usual = torch.tensor([expected[name] for name in parts], dtype=torch.float64)
    moves = torch.zeros_like(usual, requires_grad=True)
    optimizer = torch.optim.LBFGS([moves], max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        prior = (moves / _LOG_SHARE_SPREAD).square().sum() / 2 / len(labels)
        total = functional.cross_entropy(stacked @ (usual * moves.exp()), labels) + prior
        total.backward()
        return total

    optimizer.step(loss)
    return dict(zip(parts, (usual * moves.exp()).tolist(), strict=True))


def _answers(
    logits: Tensor, rows: Encoded, vocabulary: Vocabulary, labels: list[str]
) -> list[Answer]:
    scores, best = (each.tolist() for each in logits.softmax(1).max(1))
    return [
        (labels[at], score) if vocabulary.knows_any(ids) else (None, 0.0)
        for at, score, ids in zip(best, scores, rows.texts, strict=True)
    ]


@torch.no_grad()
def _join(
    network: Blend,
    features: Features,
    linears: dict[str, Linear],
    shares: dict[str, float],
    settings: BlendSettings,
) -> None:
    scaled = ([np.float32(shares[name]) * part for part in each] for name, each in linears.items())
    joined = Linear(*(sum(parts[1:], parts[0]) for parts in zip(*scaled, strict=True)))
    network.cpu().wide = Wide(features, joined, settings.max_pairs)
    for parameter in network.output.parameters():
        parameter.mul_(shares["network"])
    table = network.tables[0].weight
    table.copy_(torch.from_numpy(round_rows(table.numpy())))
