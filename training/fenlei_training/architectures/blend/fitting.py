"""Trains `blend`: the network, the linear classifiers, and how much of each to take."""

import logging

import numpy as np
import torch
from torch import Tensor

from fenlei.inference.engine import Floats
from fenlei_training.architectures.blend.network import Blend, BlendSettings
from fenlei_training.architectures.blend.wide.features import Bags, Features
from fenlei_training.architectures.blend.wide.layer import Wide
from fenlei_training.architectures.blend.wide.linear import USUAL_SVM_C, Linear, Linears
from fenlei_training.data.batches import Encoded, split_all
from fenlei_training.data.tasks import MultiLabel
from fenlei_training.fitting.calibration import Calibrator
from fenlei_training.fitting.inputs import Inputs
from fenlei_training.fitting.trainer import Fitted, Trainer
from fenlei_training.layers.rounding import round_rows

logger = logging.getLogger(__name__)

# What dev splits usually choose. A small one moves them little, and with none they stand.
USUAL_SHARES = {"network": 0.7, "svm": 0.7, "bayes": 0.2, "vectors": 0.15, "names": 0.2}
# With this few rows a label, what the vectors know counts for more than what was counted.
_FEW_ROWS_A_LABEL = 12
_SHARES_FOR_FEW_ROWS = {"network": 0.55, "svm": 0.8, "bayes": 0.18, "vectors": 0.55, "names": 0.4}
# Noisy labels want a low C, and clean ones a high one.
_SVM_CS = (0.15, USUAL_SVM_C, 1.5)


def fit_blend(trainer: Trainer, inputs: Inputs, settings: BlendSettings, seed: int) -> Fitted:
    """Rows that were held out are trained on last, once they have served to choose."""
    # The network goes on to change its own.
    vectors = inputs.tables[0].weight.detach().cpu().numpy().copy()
    train, dev = inputs.train.joined(inputs.names), inputs.dev
    fitted = trainer.fit(train, dev)
    wide = _WideParts(inputs, train, vectors, settings.window, seed)
    is_few = len(train.texts) < _FEW_ROWS_A_LABEL * len(inputs.labels)
    shares = _SHARES_FOR_FEW_ROWS if is_few and inputs.tables[0].from_file else USUAL_SHARES
    if not dev.texts:
        wide.add_svm(USUAL_SVM_C)
    else:
        calibrator = trainer.calibrator(dev)
        bags = wide.features.count(split_all(dev.texts, settings.window)[0])
        cost = fitted.notes["svm_c"] = wide.choose_svm(bags, calibrator)
        parts = {name: torch.from_numpy(each.logits(bags)) for name, each in wide.parts.items()}
        parts["network"] = trainer.logits(fitted.network, dev)
        shares = _choose_shares(fitted, parts, shares, calibrator)
        if settings.train_on_held_out:
            logger.info("Training on the held-out rows too")
            fitted.network, fitted.trained_on_dev = trainer.resume(fitted, train, dev), True
            del wide
            wide = _WideParts(inputs, train.joined(dev), vectors, settings.window, seed)
            wide.add_svm(cost)
    fitted.notes["shares"] = {name: shares[name] for name in ("network", *wide.parts)}
    assert isinstance(fitted.network, Blend)
    _join(fitted.network, wide, shares, settings)
    return fitted


class _WideParts:
    def __init__(
        self, inputs: Inputs, rows: Encoded, vectors: Floats, window: int, seed: int
    ) -> None:
        logger.info("Fitting the wide part")
        self.features = Features(inputs.vocabulary, rows.texts, window, len(inputs.labels))
        self._linears = linears = Linears(self.features, rows.texts, rows.labels, inputs.task)
        self._seed = seed
        self.parts = {"bayes": linears.bayes(), "vectors": linears.on_vectors(vectors)}
        names = {label: ids for ids, (label,) in zip(*inputs.names, strict=True)}
        if len(names) > 1:
            self.parts["names"] = linears.on_names(vectors, names)

    def add_svm(self, cost: float) -> None:
        self.parts["svm"] = self._linears.svm(cost, self._seed)

    def choose_svm(self, dev: Bags, calibrator: Calibrator) -> float:
        """Adds the SVM with the best Brier score on the dev split, and gives its C."""
        best = (np.inf, USUAL_SVM_C)
        # One label among many is mostly noise, and a fit for each takes long.
        for cost in _SVM_CS[:1] if isinstance(calibrator.task, MultiLabel) else _SVM_CS:
            svm = self._linears.svm(cost, self._seed)
            logits = torch.from_numpy(svm.logits(dev))
            error = calibrator.brier_score(calibrator.logits(logits, calibrator.calibrate(logits)))
            if error >= best[0]:
                break
            best, self.parts["svm"] = (error, cost), svm
        return best[1]


def _choose_shares(
    fitted: Fitted, parts: dict[str, Tensor], usual: dict[str, float], calibrator: Calibrator
) -> dict[str, float]:
    fitted.calibration, chosen = calibrator.mix([*parts.values()], [usual[name] for name in parts])
    blended = torch.stack([*parts.values()], 2) @ torch.tensor(chosen)
    fitted.dev_logits = calibrator.logits(blended, fitted.calibration)
    return dict(zip(parts, chosen, strict=True))


@torch.no_grad()
def _join(
    network: Blend, wide: _WideParts, shares: dict[str, float], settings: BlendSettings
) -> None:
    scaled = (
        [np.float32(shares[name]) * table for table in each] for name, each in wide.parts.items()
    )
    joined = Linear(*(sum(tables[1:], tables[0]) for tables in zip(*scaled, strict=True)))
    network.cpu().wide = Wide(wide.features, joined, settings.max_pairs)
    network.scale_members(shares["network"])
    table = network.tables[0].weight
    table.copy_(torch.from_numpy(round_rows(table.numpy())))
