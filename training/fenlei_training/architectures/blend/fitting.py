"""Trains `blend`: the network, the linear classifiers, and how much of each to take."""

import logging
from dataclasses import replace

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
from fenlei_training.fitting.distillation import as_hard_labels
from fenlei_training.fitting.inputs import Inputs, prepare_inputs
from fenlei_training.fitting.job import Fitted, Job
from fenlei_training.fitting.predicting import window_logits
from fenlei_training.fitting.trainer import Trainer
from fenlei_training.layers.network import Network
from fenlei_training.layers.rounding import round_rows

logger = logging.getLogger(__name__)

# What validation sets usually choose. A small one moves them little, and with none they stand.
USUAL_SHARES = {"network": 0.7, "svm": 0.7, "bayes": 0.2, "vectors": 0.15, "names": 0.2}
# With this few rows a label, what the vectors know counts for more than what was counted.
_FEW_ROWS_A_LABEL = 12
_SHARES_FOR_FEW_ROWS = {"network": 0.55, "svm": 0.8, "bayes": 0.18, "vectors": 0.55, "names": 0.4}
# Noisy labels want a low C, and clean ones a high one.
_SVM_CS = (0.15, USUAL_SVM_C, 1.5)


def fit_blend(kind: type[Network], job: Job[BlendSettings]) -> Fitted:
    """The validation rows choose the epoch and the parts' weights. Then they are trained on too."""
    settings = job.settings
    resumes = job.may_train_on_validation and settings.train_on_held_out
    settings = settings.model_copy(update={"train_on_held_out": resumes})
    job = replace(job, settings=settings, may_train_on_validation=resumes)
    inputs = prepare_inputs(job)
    # A copy, since the network goes on to change its own.
    vectors = inputs.tables[0].weight.detach().cpu().numpy().copy()
    trainer = Trainer(kind, job, inputs)
    fitted, validation = trainer.fit(), inputs.validation
    train = trainer.train.joined(as_hard_labels(inputs.taught, job.dataset.source.is_multi))
    wide = _WideParts(fitted, inputs, train, vectors)
    is_few = len(train.texts) < _FEW_ROWS_A_LABEL * len(job.dataset.labels)
    shares = _SHARES_FOR_FEW_ROWS if is_few and inputs.tables[0].from_file else USUAL_SHARES
    if not validation.texts:
        wide.add_svm(USUAL_SVM_C)
    else:
        bags = wide.features.count(split_all(validation.texts, fitted.window)[0])
        cost = fitted.notes["svm_c"] = wide.choose_svm(bags, trainer.calibrator)
        parts = {name: torch.from_numpy(each.logits(bags)) for name, each in wide.parts.items()}
        parts["network"] = window_logits(fitted.network, validation.texts, fitted.window)
        shares = _choose_shares(fitted, parts, shares, trainer.calibrator)
        if resumes:
            fitted.network, fitted.trained_on_validation = trainer.resume(fitted, validation), True
            del wide
            wide = _WideParts(fitted, inputs, train.joined(validation), vectors)
            wide.add_svm(cost)
    fitted.notes["shares"] = {name: shares[name] for name in ("network", *wide.parts)}
    assert isinstance(fitted.network, Blend)
    _join(fitted.network, wide, shares, settings)
    return fitted


class _WideParts:
    def __init__(self, fitted: Fitted, inputs: Inputs, rows: Encoded, vectors: Floats) -> None:
        logger.debug("Fitting the linear classifiers")
        task = fitted.job.dataset.task
        self.features = Features(inputs.vocabulary, rows.texts, fitted.window, task.label_count)
        self._linears = linears = Linears(self.features, rows.texts, rows.labels, task)
        self._seed = fitted.job.seed
        self.parts = {"bayes": linears.bayes(), "vectors": linears.on_vectors(vectors)}
        names = {label: ids for ids, (label,) in zip(*inputs.names, strict=True)}
        if len(names) > 1:
            self.parts["names"] = linears.on_names(vectors, names)

    def add_svm(self, cost: float) -> None:
        self.parts["svm"] = self._linears.svm(cost, self._seed)

    def choose_svm(self, validation: Bags, calibrator: Calibrator) -> float:
        """Add the SVM with the best Brier score on the validation set, and return its C."""
        best = (np.inf, USUAL_SVM_C)
        # One label among many is mostly noise, and a fit for each takes long.
        for cost in _SVM_CS[:1] if isinstance(calibrator.task, MultiLabel) else _SVM_CS:
            svm = self._linears.svm(cost, self._seed)
            logits = torch.from_numpy(svm.logits(validation))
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
    fitted.validation_logits = calibrator.logits(blended, fitted.calibration)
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
