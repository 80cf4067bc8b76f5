"""The training loop of the networks on word vectors."""

import copy
import logging
import math
import random
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel

from fenlei.errors import SettingError
from fenlei.progress import progress_bar
from fenlei_training.data.batches import Encoded, add_noise, as_inputs, plan_batches, split_all
from fenlei_training.data.vocabulary import spell_words
from fenlei_training.fitting.calibration import make_calibrator
from fenlei_training.fitting.distillation import join_taught
from fenlei_training.fitting.inputs import Inputs, prepare_inputs
from fenlei_training.fitting.job import Fitted, Job
from fenlei_training.fitting.optimizers import Optimizers
from fenlei_training.fitting.predicting import for_each_text, window_logits
from fenlei_training.fitting.sizing import with_sizes
from fenlei_training.layers.network import Network
from fenlei_training.settings import Settings

logger = logging.getLogger(__name__)

# A small set is read several times an epoch, so that an epoch is enough to learn something.
_FEWEST_STEPS = 25
_SMALLEST_GAIN = 0.0005
_AVERAGES_AN_EPOCH = 32
# When the validation rows are trained on, each has this many training rows beside it.
_OLD_ROWS_A_NEW_ONE = 2


def fit_network(kind: type[Network], job: Job[Settings]) -> Fitted:
    job = replace(job, may_train_on_validation=False)
    return Trainer(kind, job, prepare_inputs(job)).fit()


class Trainer:
    def __init__(self, kind: type[Network], job: Job[Settings], inputs: Inputs) -> None:
        self._task = job.dataset.task
        epoch = join_taught(inputs.train, inputs.taught, random.Random(job.seed))
        self._settings = with_sizes(job.settings, epoch.texts, job.dataset.source.is_multi)
        self._job = replace(job, settings=self._settings)
        self._inputs = inputs
        self.train = inputs.train.joined(inputs.names)
        self.calibrator = make_calibrator(
            job.dataset, inputs.validation, self._settings.window, job.settings.follow_dev_shares
        )
        torch.manual_seed(job.seed)
        self._network = kind(self._settings, inputs.tables, self._task.label_count).to(job.device)
        # What is validated and kept is an exponential moving average (EMA) of the weights.
        self._average = AveragedModel(self._network, multi_avg_fn=self._move_average).eval()
        self._spellings = spell_words(inputs.vocabulary)
        self._shuffler = random.Random(job.seed)
        self._device = job.device
        self._optimizers = Optimizers(self._network, self._settings)

    def fit(self) -> Fitted:
        """Train until the validation set stops improving, and keep the best epoch."""
        inputs, window = self._inputs, self._settings.window
        fitted = Fitted(self._job, self._averaged, inputs.vocabulary, window)
        fitted.notes |= {"vectors": inputs.vector_names, "epochs": [], "best_epoch": 0}
        if inputs.encoder:
            fitted.note_encoder(inputs.encoder)
        most_epochs, lowest = self._settings.epochs or 1, math.inf
        with progress_bar(f"Training {self._job.architecture}", most_epochs) as advance:
            for number in range(1, most_epochs + 1):
                loss = self._run_epoch(self.train, advance)
                accuracy, brier = self._validate(f"Epoch {number} of at most {most_epochs}", loss)
                fitted.notes["epochs"].append(
                    {"loss": loss, "dev_accuracy": accuracy, "dev_brier": brier}
                )
                if brier is None:
                    fitted.notes["best_epoch"] = number
                elif brier < lowest - _SMALLEST_GAIN:
                    lowest, fitted.notes["best_epoch"] = brier, number
                    fitted.network = copy.deepcopy(self._averaged)
                elif number - fitted.notes["best_epoch"] >= self._settings.patience:
                    logger.debug("Stopping early: epoch %d was best", fitted.notes["best_epoch"])
                    break
        for table in fitted.network.tables:
            table.merge_characters()
        apply = partial(for_each_text, self.train.texts, window, self._task, self._device)
        fitted.network.finish(apply, self.train.labels, self._task)
        if inputs.validation.texts:
            logits = window_logits(fitted.network, inputs.validation.texts, window)
            fitted.calibration = self.calibrator.calibrate(logits)
            fitted.validation_logits = self.calibrator.logits(logits, fitted.calibration)
        return fitted

    def resume(self, fitted: Fitted, new: Encoded) -> Network:
        """Go on from the best epoch with new rows. More epochs of all the old would overfit."""
        for network in (self._network, self._averaged):
            for table in network.tables:
                table.merge_characters()  # The fitted rows hold their characters' share already.
            network.load_state_dict(fitted.network.state_dict())
        epochs, old = math.ceil(fitted.notes["best_epoch"] / 2), self.train
        count = min(len(old.texts), _OLD_ROWS_A_NEW_ONE * len(new.texts))
        with progress_bar("Training on the validation rows too", epochs) as advance:
            for _ in range(epochs):
                rows = self._shuffler.sample(range(len(old.texts)), count)
                self._run_epoch(new.joined(old.take(rows)), advance)
        return self._averaged

    @property
    def _averaged(self) -> Network:
        assert isinstance(self._average.module, Network)
        return self._average.module

    def _validate(self, name: str, loss: float) -> tuple[float | None, float | None]:
        """Return the accuracy and the Brier score, if there is a validation set."""
        if not self._inputs.validation.texts:
            logger.debug("%s: loss %.3f", name, loss)
            return None, None
        logits = window_logits(self._averaged, self._inputs.validation.texts, self._settings.window)
        logits = self.calibrator.logits(logits, self.calibrator.calibrate(logits))
        accuracy = self.calibrator.accuracy(logits)
        logger.debug("%s: loss %.3f, validation accuracy %.1f%%", name, loss, 100 * accuracy)
        return accuracy, self.calibrator.brier_score(logits)

    def _run_epoch(self, train: Encoded, advance: Callable[[float], None]) -> float:
        settings, share = self._settings, len(train.texts) / len(self.train.texts)
        train = join_taught(train, self._inputs.taught, self._shuffler, share)
        plan: list[list[int]] = []
        while len(plan) < _FEWEST_STEPS:
            plan += plan_batches(
                train.texts, settings.batch_size or 1, settings.batch_tokens, self._shuffler
            )
        total = torch.zeros((), device=self._device)
        for step, rows in enumerate(plan, 1):
            texts = [
                add_noise(train.texts[row], self._spellings, settings, self._shuffler)
                for row in rows
            ]
            targets = self._task.targets([train.labels[row] for row in rows])
            total += self._step(texts, targets.to(self._device))
            if (len(plan) - step) % max(1, len(plan) // _AVERAGES_AN_EPOCH) == 0:
                self._average.update_parameters(self._network)
            advance(1 / len(plan))
        self._optimizers.count("epochs")
        if not total.isfinite():
            raise SettingError("Training diverged. Lower the learning rate.")
        return float(total) / len(plan)

    def _step(self, texts: list[list[int]], targets: Tensor) -> Tensor:
        windows, owners = split_all(texts, self._settings.window)
        ids, lengths = as_inputs(windows, self._device)

        def find_loss() -> Tensor:
            logits = self._task.join(self._network(ids, lengths).logits, owners)
            return self._task.weighted_loss(logits, targets, self._settings.label_smoothing)

        for table in self._network.tables:
            table.wants_gradient = self._settings.adversarial_step > 0
        loss = clean_loss = find_loss()
        if self._settings.adversarial_step:
            self._perturb_embeddings(ids, clean_loss)
            loss = find_loss()
        self._optimizers.step(loss)
        for table in self._network.tables:
            table.perturbation = table.last_output = None
        return clean_loss.detach()

    def _perturb_embeddings(self, ids: Tensor, loss: Tensor) -> None:
        """FGM adversarial training: move the word vectors a step along the loss's gradient."""
        tables = self._network.tables
        outputs = [table.last_output for table in tables if table.last_output is not None]
        gradients = torch.autograd.grad(loss, outputs)
        for table, vectors, gradient in zip(tables, outputs, gradients, strict=True):
            direction = functional.normalize((gradient * (ids > 0)[..., None]).flatten(1))
            size = self._settings.adversarial_step * vectors.detach().flatten(1).norm(dim=1)
            table.wants_gradient = False
            table.perturbation = (direction * size[:, None]).view_as(vectors)

    def _move_average(self, means: Any, current: Any, count: Tensor | int) -> None:
        # About the last epoch counts; less at the start, when the weights change fast.
        rate = max(1 / _AVERAGES_AN_EPOCH, 3 / (3 + int(count)))
        for mean, now in zip(means, current, strict=True):
            mean.lerp_(now, rate if self._settings.average_weights else 1)
