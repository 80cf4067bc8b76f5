"""Fits a cascade's two stages, the weights that combine them and the gate, and exports them."""

import logging
import random
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import torch

from fenlei.bundle import Cascade, Stage
from fenlei.errors import quoted
from fenlei.inference.cascade import combine, distrust, margins
from fenlei.inference.engine import Floats
from fenlei.tokenizer.fingerprints import fingerprint
from fenlei.tokenizer.vocabulary import UNKNOWN_ID
from fenlei_training.architectures.blend.fitting import fit_blend
from fenlei_training.architectures.blend.network import Blend, BlendSettings
from fenlei_training.architectures.cascade.gate import lowest_margin
from fenlei_training.architectures.cascade.keeping import is_worth_keeping
from fenlei_training.architectures.cascade.reversals import find_reversals
from fenlei_training.architectures.transformer.fine_tuning import fast_precision
from fenlei_training.architectures.transformer.fitting import (
    export_transformer,
    find_encoder,
    prepare_transformer,
    train_transformer,
)
from fenlei_training.architectures.transformer.loading import LAYOUTS
from fenlei_training.architectures.transformer.settings import FineTuning, TransformerSettings
from fenlei_training.data.dataset import Dataset
from fenlei_training.data.perturbing import Words, perturb
from fenlei_training.data.splitting import Example
from fenlei_training.data.tasks import SoftLabel
from fenlei_training.export.staging import Staged, export_word_network
from fenlei_training.fitting.calibration import Calibrator
from fenlei_training.fitting.distillation import Teacher
from fenlei_training.fitting.job import Fitted, Job
from fenlei_training.fitting.predicting import for_each_text
from fenlei_training.layers.network import Network
from fenlei_training.settings import LARGE_SET

logger = logging.getLogger(__name__)

# With fewer validation rows a gate cannot be trusted. More add little, and are better trained on.
_FEWEST_GATE_ROWS, _MOST_VALIDATION_ROWS = 200, 2500
_COPIES = 1500
# The accuracy that the gate may give up, on the validation rows and on their perturbed copies.
_LOSS_ON_ROWS, _LOSS_ON_COPIES = 0.002, 0.005
# A longer text would hold the transformer for a good part of a second.
_MAX_CHARACTERS = 4000
# What validation sets usually choose for blend and for the transformer.
_USUAL_WEIGHTS = (0.5, 0.6)
# With too few rows to validate on, what the encoder knows counts for more than what was counted.
_WEIGHTS_FOR_FEW_ROWS = (0.3, 0.85)
# Blend is taught if the transformer's accuracy is this far ahead, on copies with this many tokens.
_LEAST_LEAD, _TAUGHT_TOKENS = 0.02, 120_000


class CascadeSettings(BlendSettings):
    transformer: FineTuning = FineTuning()


@dataclass(kw_only=True)
class FittedCascade(Fitted):
    """The inherited fields are blend's, except for the validation logits. See also `Cascade`."""

    second: Fitted
    bias: list[float]
    weights: tuple[float, float] = _WEIGHTS_FOR_FEW_ROWS
    reversals: dict[int, float] = field(default_factory=dict)
    min_margin: float | None = None

    def run_both(self, texts: list[Words], first: Floats, second: Floats) -> tuple[Floats, Floats]:
        """From each stage's logits, return the texts' margins and their combined logits."""
        distrusted = distrust(self.reversals, list(map(self.vocabulary.look_up, texts)))
        both, _ = combine(first, second, distrusted, self.weights, self.bias)
        return margins(first, distrusted, self.job.dataset.source.is_multi), both


def fit_cascade(_: type[Network], job: Job[CascadeSettings]) -> Fitted:
    settings = job.settings
    if settings.effort == "fast" or settings.pretrained == "none":
        logger.info("With these options there is no transformer, so the model is blend alone")
        return _fit_blend_alone(job)
    files = find_encoder(settings.pretrained, settings.effort, job.dataset.source.texts)
    if files.model_type not in LAYOUTS:
        logger.warning(f"Training blend alone: a {quoted(files.model_type)} cannot be fine-tuned")
        return _fit_blend_alone(job)
    logger.info("Fine-tuning an encoder takes some minutes. --effort fast takes about a minute")

    # Neither stage may train on the rows that fit the weights, the calibration and the gate.
    dataset = _limit_validation(job.dataset) if job.may_train_on_validation else job.dataset
    apart: Job[Any] = replace(job, dataset=dataset, may_train_on_validation=False)
    own = TransformerSettings(
        **settings.transformer.model_dump(exclude_unset=True),
        follow_dev_shares=settings.follow_dev_shares,
    )
    second = prepare_transformer(replace(apart, settings=own), files)
    cascade = _assemble(fit_blend(Blend, apart), train_transformer(second))
    if cascade is None:
        logger.warning("The transformer adds nothing on the validation rows: saving blend alone")
        return _fit_blend_alone(job)
    return _distil(cascade, apart) if _may_gain_from_distilling(cascade) else cascade


def _assemble(first: Fitted, second: Fitted) -> FittedCascade | None:
    """Join the stages, unless the transformer adds nothing."""
    dataset = first.job.dataset
    first.network.to(first.job.device)
    cascade = FittedCascade(**vars(first), second=second, bias=[0] * len(dataset.labels))
    cascade.notes |= {"transformer": second.notes, "sent_on": 1.0}
    return cascade if not dataset.validation or _validate(cascade, first.job.seed) else None


def _may_gain_from_distilling(cascade: FittedCascade) -> bool:
    """A second training of blend must be quick, and have much to learn from the transformer."""
    if cascade.job.teacher or cascade.min_margin is None:
        return False
    accuracy = cascade.notes["stage_accuracy"]
    tokens = sum(len(row.words) for row in cascade.job.dataset.train)
    return bool(tokens <= LARGE_SET and accuracy["transformer"] - accuracy["blend"] >= _LEAST_LEAD)


def _distil(cascade: FittedCascade, job: Job[Any]) -> FittedCascade:
    """Train blend again as the cascade's student, and keep it if it sends fewer texts on."""
    logger.info("Distilling the transformer into blend")
    dataset = job.dataset

    def label(texts: list[str]) -> list[SoftLabel]:
        words = list(map(dataset.tokenizer.words, texts))
        known = [all(each.vocabulary.look_up(own) for each in stages) for own in words]
        words = list(compress(words, known))
        _, logits = cascade.run_both(words, *(_predict(each, words) for each in stages))
        scores = iter(dataset.task.scores(torch.from_numpy(logits)).tolist())
        return [dict(enumerate(next(scores))) if is_known else {} for is_known in known]

    stages = (cascade, cascade.second)
    teacher = Teacher(
        "cascade", label, dataset, [], _TAUGHT_TOKENS, cascade.vocabulary.words, job.seed
    )
    taught = _assemble(fit_blend(Blend, replace(job, teacher=teacher)), cascade.second)
    if taught is None or taught.notes["sent_on"] >= cascade.notes["sent_on"]:
        return cascade
    taught.notes["sent_on_before_distilling"] = cascade.notes["sent_on"]
    return taught


def _fit_blend_alone(job: Job[CascadeSettings]) -> Fitted:
    settings = BlendSettings(**job.settings.model_dump(exclude_unset=True, exclude={"transformer"}))
    alone: Job[Any] = replace(job, architecture="blend")
    return fit_blend(Blend, replace(alone, settings=settings))


def _limit_validation(dataset: Dataset) -> Dataset:
    """Give the rows past the limit back to training, by their hash, so copies stay together."""
    marks = [fingerprint(row.words) for row in dataset.validation]
    if len(marks) <= _MOST_VALIDATION_ROWS:
        return dataset
    stays = np.array(marks) <= sorted(marks)[_MOST_VALIDATION_ROWS - 1]
    kept, returned = (list(compress(dataset.validation, side)) for side in (stays, ~stays))
    return replace(dataset, train=dataset.train + returned, validation=kept)


def _validate(cascade: FittedCascade, seed: int) -> bool:
    """Fit the weights and the gate, and say whether the transformer is worth keeping."""
    dataset, rows = cascade.job.dataset, cascade.job.dataset.validation
    first, second = cascade.validation_logits, cascade.second.validation_logits
    assert first is not None and second is not None
    targets = dataset.task.targets(dataset.label_positions(rows))
    calibrator = Calibrator(dataset.task, targets, torch.arange(len(rows)), are_calibrated=True)
    calibration, weights = calibrator.mix([first, second], list(_USUAL_WEIGHTS))
    cascade.weights = (calibration.scale * weights[0], calibration.scale * weights[1])
    cascade.bias = calibration.bias.tolist()

    texts, chooser = [row.words for row in rows], random.Random(seed)
    is_sent = np.array([len(row.text) <= _MAX_CHARACTERS for row in rows])
    has_gate = len(rows) >= _FEWEST_GATE_ROWS
    if has_gate:
        _find_reversals(cascade, chooser)
    margin, combined = cascade.run_both(texts, first.numpy(), second.numpy())
    both = torch.where(torch.from_numpy(is_sent)[:, None], torch.from_numpy(combined), first)
    stages = {"blend": first, "transformer": second, "both": both}
    cascade.notes["stage_accuracy"] = {k: calibrator.accuracy(v) for k, v in stages.items()}
    was_right, is_right = (dataset.task.are_right(each, targets) for each in (first, both))
    if not is_worth_keeping(
        brier_gain=calibrator.brier_score(first) - calibrator.brier_score(both),
        fixed=int((is_right & ~was_right).sum()),
        broken=int((was_right & ~is_right).sum()),
        has_few_rows=not has_gate,
        has_reversals=bool(cascade.reversals),
    ):
        return False
    if has_gate:
        on_rows = lowest_margin(
            margin, first.numpy(), both.numpy(), dataset.source.is_multi, _LOSS_ON_ROWS
        )
        cascade.min_margin = max(on_rows, _margin_for_copies(cascade, chooser))
        is_sent &= margin < cascade.min_margin
    cascade.notes["sent_on"] = float(is_sent.mean())
    cascade.validation_logits = torch.where(torch.from_numpy(is_sent)[:, None], both, first)
    return True


def _find_reversals(cascade: FittedCascade, chooser: random.Random) -> None:
    dataset = cascade.job.dataset
    first, second = (partial(_predict, stage) for stage in (cascade, cascade.second))
    texts = _without_stop_words(dataset, dataset.train)
    for word, rate in find_reversals(
        texts, first, second, dataset.source.is_multi, chooser
    ).items():
        own, *pieces = cascade.vocabulary.look_up([word])
        if own != UNKNOWN_ID and not pieces:
            cascade.reversals[own] = rate


def _margin_for_copies(cascade: FittedCascade, chooser: random.Random) -> float:
    """Live texts are shorter or more mixed than validation rows often enough to matter."""
    dataset = cascade.job.dataset
    copies = perturb(_without_stop_words(dataset, dataset.validation), _COPIES, chooser)
    first, second = _predict(cascade, copies), _predict(cascade.second, copies)
    margin, both = cascade.run_both(copies, first, second)
    return lowest_margin(margin, first, both, dataset.source.is_multi, _LOSS_ON_COPIES)


def _without_stop_words(dataset: Dataset, rows: list[Example]) -> list[Words]:
    stop_words = frozenset(dataset.tokenizer.settings.stop_words)
    return [[word for word in row.words if word not in stop_words] for row in rows]


def _predict(stage: Fitted, texts: list[Words]) -> Floats:
    ids, job = list(map(stage.vocabulary.look_up, texts)), stage.job
    is_blend = isinstance(stage, FittedCascade)
    with nullcontext() if is_blend else fast_precision(job.device):
        logits = for_each_text(
            ids,
            stage.window,
            job.dataset.task,
            job.device,
            lambda *each: stage.network(*each).logits,
        )
    return stage.calibration.apply(logits).numpy()


def export_cascade(fitted: Fitted) -> Staged:
    assert isinstance(fitted, FittedCascade)
    first, second = export_word_network(fitted), export_transformer(fitted.second)
    cascade = Cascade(
        transformer=Stage(**second.fields),
        weights=fitted.weights,
        bias=fitted.bias,
        reversals=fitted.reversals,
        min_margin=fitted.min_margin,
        max_characters=_MAX_CHARACTERS,
    )
    return Staged(first.fields | {"cascade": cascade}, first.files | second.files)
