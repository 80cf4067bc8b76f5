"""The training loop."""

import copy
import logging
import math
import random
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fenlei.errors import SettingError
from fenlei.tables.scoring import Answer
from fenlei_training.architectures.network import Network, WindowFunction
from fenlei_training.batches import Batch, Encoded, add_noise, plan_batches
from fenlei_training.calibration import Calibration, brier_score, calibrate
from fenlei_training.optimizers import Optimizers
from fenlei_training.progress import track
from fenlei_training.settings import Settings

logger = logging.getLogger(__name__)

# A small set is read several times an epoch, so that an epoch is enough to learn something.
_FEWEST_STEPS = 25
_SMALLEST_GAIN = 0.0005


@dataclass
class Epoch:
    loss: float
    dev_accuracy: float | None = None
    dev_brier: float | None = None


@dataclass
class Fitted:
    network: Network
    calibration: Calibration
    epochs: list[Epoch]
    best_epoch: int
    # For the manifest.
    notes: dict[str, Any] = field(default_factory=dict)
    # The answers for the dev rows, if those were trained on afterwards.
    estimate: list[Answer] | None = None


class Trainer:
    def __init__(
        self, network: Network, settings: Settings, spellings: dict[int, list[int]], seed: int
    ) -> None:
        self._network = network
        # What is measured and kept is a running mean of the weights, which is steadier.
        self._average = copy.deepcopy(network).eval()
        self._averaged = 0
        self._settings = settings
        self._spellings = spellings
        self._shuffler = random.Random(seed)
        self._device = next(network.parameters()).device
        self._optimizers = Optimizers(network, settings)

    def fit(self, train: Encoded, dev: Encoded) -> Fitted:
        """Train until the dev split stops improving, and keep the best epoch."""
        most_epochs = self._settings.epochs or 1
        best = Fitted(self._average, Calibration(), [], 0)
        lowest = math.inf
        follow_shares = self._settings.follow_dev_shares
        for number in range(1, most_epochs + 1):
            name = f"Epoch {number} of at most {most_epochs}"
            epoch = Epoch(self._run_epoch(train, name))
            best.epochs.append(epoch)
            if not dev.texts:
                logger.info("%s: loss %.3f", name, epoch.loss)
                best.best_epoch = number
                continue
            logits, labels = self.logits(self._average, dev), torch.tensor(dev.labels)
            logits = calibrate(logits, labels, follow_shares).apply(logits)
            epoch.dev_accuracy = float((logits.argmax(1) == labels).float().mean())
            epoch.dev_brier = brier_score(logits, labels)
            logger.info(
                "%s: loss %.3f, dev accuracy %.1f%%", name, epoch.loss, 100 * epoch.dev_accuracy
            )
            if epoch.dev_brier < lowest - _SMALLEST_GAIN:
                lowest = epoch.dev_brier
                best = Fitted(copy.deepcopy(self._average), Calibration(), best.epochs, number)
            elif number - best.best_epoch >= self._settings.patience:
                logger.info("Stopping early: epoch %d was the best", best.best_epoch)
                break
        for table in best.network.tables:
            table.settle()
        best.network.finish(partial(self._for_each_text, train.texts), train.labels)
        if dev.texts:
            logits = self.logits(best.network, dev)
            best.calibration = calibrate(logits, torch.tensor(dev.labels), follow_shares)
        return best

    def resume(self, fitted: Fitted, rows: Encoded) -> Network:
        """Go on from the best epoch, on these rows, for a third as long again."""
        for network in (self._network, self._average):
            for table in network.tables:
                table.settle()  # The fitted rows hold their characters' share already.
            network.load_state_dict(fitted.network.state_dict())
        epochs = math.ceil(fitted.best_epoch / 3)
        for number in range(1, epochs + 1):
            self._run_epoch(rows, f"Epoch {number} of {epochs} more")
        return self._average

    def _run_epoch(self, train: Encoded, name: str) -> float:
        settings = self._settings
        plan: list[list[int]] = []
        while len(plan) < _FEWEST_STEPS:
            plan += plan_batches(
                train.texts, settings.batch_size or 1, settings.batch_tokens, self._shuffler
            )
        total = torch.zeros((), device=self._device)
        for step, rows in enumerate(track(plan, name), 1):
            texts = [
                add_noise(train.texts[row], self._spellings, settings, self._shuffler)
                for row in rows
            ]
            labels = torch.tensor([train.labels[row] for row in rows], device=self._device)
            total += self._step(Batch.of(texts, settings.window, self._device), labels)
            if (len(plan) - step) % max(1, len(plan) // 32) == 0:
                self._update_average()
        self._optimizers.count("epochs")
        if not total.isfinite():
            raise SettingError("Training diverged. Lower the learning rate.")
        return float(total) / len(plan)

    def _step(self, batch: Batch, labels: Tensor) -> Tensor:
        for table in self._network.tables:
            table.wants_gradient = self._settings.adversarial_step > 0
        loss = clean_loss = self._loss(batch, labels)
        if self._settings.adversarial_step:
            self._nudge_tables(batch, clean_loss)
            loss = self._loss(batch, labels)
        self._optimizers.step(loss)
        for table in self._network.tables:
            table.nudge = table.last_output = None
        return clean_loss.detach()

    def _loss(self, batch: Batch, labels: Tensor) -> Tensor:
        logits = self._network(batch.ids, batch.lengths).logits
        smoothing = self._settings.label_smoothing
        return functional.cross_entropy(batch.shares @ logits, labels, label_smoothing=smoothing)

    def _nudge_tables(self, batch: Batch, loss: Tensor) -> None:
        """Move each window's vectors a little in the direction that most raises the loss."""
        tables = self._network.tables
        outputs = [table.last_output for table in tables if table.last_output is not None]
        gradients = torch.autograd.grad(loss, outputs)
        for table, vectors, gradient in zip(tables, outputs, gradients, strict=True):
            direction = functional.normalize((gradient * (batch.ids > 0)[..., None]).flatten(1))
            size = self._settings.adversarial_step * vectors.detach().flatten(1).norm(dim=1)
            table.wants_gradient = False
            table.nudge = (direction * size[:, None]).view_as(vectors)

    @torch.no_grad()
    def _update_average(self) -> None:
        # About the last epoch counts; less at the start, when the weights change fast.
        rate = max(1 / 32, 3 / (3 + self._averaged)) if self._settings.average_weights else 1
        self._averaged += 1
        for mean, now in zip(self._average.parameters(), self._network.parameters(), strict=True):
            if now.requires_grad:
                mean.lerp_(now, rate)

    def logits(self, network: Network, rows: Encoded) -> Tensor:
        return self._for_each_text(rows.texts, lambda ids, lengths: network(ids, lengths).logits)

    @torch.no_grad()
    def _for_each_text(self, texts: list[list[int]], function: WindowFunction) -> Tensor:
        """The mean over each text's windows."""
        rows, parts = [], []
        for planned in plan_batches(texts, 256, self._settings.batch_tokens, random.Random(0)):
            batch = Batch.of([texts[row] for row in planned], self._settings.window, self._device)
            # One text can hold more windows than fit in memory at once.
            size = max(1, 2 * self._settings.batch_tokens // batch.ids.shape[1])
            chunks = zip(batch.ids.split(size), batch.lengths.split(size), strict=True)
            parts.append(batch.shares @ torch.cat([function(*each) for each in chunks]))
            rows += planned
        return torch.cat(parts).cpu()[torch.tensor(rows).argsort()]
