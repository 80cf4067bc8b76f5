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
from fenlei.progress import track
from fenlei_training.data.batches import Encoded, add_noise, as_inputs, plan_batches, split_all
from fenlei_training.data.tasks import Task
from fenlei_training.fitting.calibration import Calibration, Calibrator
from fenlei_training.fitting.optimizers import Optimizers
from fenlei_training.layers.network import Network, WindowFunction
from fenlei_training.settings import Settings

logger = logging.getLogger(__name__)

# A small set is read several times an epoch, so that an epoch is enough to learn something.
_FEWEST_STEPS = 25
_SMALLEST_GAIN = 0.0005
# When the dev rows are trained on, each has this many training rows beside it.
_OLD_ROWS_A_NEW_ONE = 2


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
    # Calibrated, and taken before any training on those rows.
    dev_logits: Tensor | None = None
    trained_on_dev: bool = False


class Trainer:
    def __init__(
        self,
        network: Network,
        task: Task,
        settings: Settings,
        spellings: dict[int, list[int]],
        seed: int,
    ) -> None:
        self._network = network
        self._task = task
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
        calibrator = self.calibrator(dev)
        for number in range(1, most_epochs + 1):
            name = f"Epoch {number} of at most {most_epochs}"
            epoch = Epoch(self._run_epoch(train, name))
            best.epochs.append(epoch)
            if not dev.texts:
                logger.info("%s: loss %.3f", name, epoch.loss)
                best.best_epoch = number
                continue
            logits = self.logits(self._average, dev)
            logits = calibrator.logits(logits, calibrator.calibrate(logits))
            epoch.dev_accuracy = calibrator.accuracy(logits)
            epoch.dev_brier = calibrator.brier_score(logits)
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
            table.merge_characters()
        best.network.finish(partial(self._for_each_text, train.texts), train.labels, self._task)
        if dev.texts:
            logits = self.logits(best.network, dev)
            best.calibration = calibrator.calibrate(logits)
            best.dev_logits = calibrator.logits(logits, best.calibration)
        return best

    def calibrator(self, dev: Encoded) -> Calibrator:
        _, owners = split_all(dev.texts, self._settings.window)
        follow_shares = self._settings.follow_dev_shares
        return Calibrator(self._task, self._task.targets(dev.labels), owners, follow_shares)

    def resume(self, fitted: Fitted, old: Encoded, new: Encoded) -> Network:
        """Go on from the best epoch with new rows. More epochs of all the old would overfit."""
        for network in (self._network, self._average):
            for table in network.tables:
                table.merge_characters()  # The fitted rows hold their characters' share already.
            network.load_state_dict(fitted.network.state_dict())
        epochs = math.ceil(fitted.best_epoch / 2)
        count = min(len(old.texts), _OLD_ROWS_A_NEW_ONE * len(new.texts))
        for number in range(1, epochs + 1):
            rows = self._shuffler.sample(range(len(old.texts)), count)
            some = Encoded([old.texts[row] for row in rows], [old.labels[row] for row in rows])
            self._run_epoch(new.joined(some), f"Epoch {number} of {epochs} more")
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
            targets = self._task.targets([train.labels[row] for row in rows])
            total += self._step(texts, targets.to(self._device))
            if (len(plan) - step) % max(1, len(plan) // 32) == 0:
                self._update_average()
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
        """Move each window's vectors a little in the direction that most raises the loss."""
        tables = self._network.tables
        outputs = [table.last_output for table in tables if table.last_output is not None]
        gradients = torch.autograd.grad(loss, outputs)
        for table, vectors, gradient in zip(tables, outputs, gradients, strict=True):
            direction = functional.normalize((gradient * (ids > 0)[..., None]).flatten(1))
            size = self._settings.adversarial_step * vectors.detach().flatten(1).norm(dim=1)
            table.wants_gradient = False
            table.perturbation = (direction * size[:, None]).view_as(vectors)

    @torch.no_grad()
    def _update_average(self) -> None:
        # About the last epoch counts; less at the start, when the weights change fast.
        rate = max(1 / 32, 3 / (3 + self._averaged)) if self._settings.average_weights else 1
        self._averaged += 1
        for mean, now in zip(self._average.parameters(), self._network.parameters(), strict=True):
            if now.requires_grad:
                mean.lerp_(now, rate)

    def logits(self, network: Network, rows: Encoded) -> Tensor:
        """Of each window."""
        windows, _ = split_all(rows.texts, self._settings.window)
        return self._for_each_window(windows, lambda ids, lengths: network(ids, lengths).logits)

    def _for_each_text(self, texts: list[list[int]], function: WindowFunction) -> Tensor:
        windows, owners = split_all(texts, self._settings.window)
        return self._task.join(self._for_each_window(windows, function), owners)

    @torch.no_grad()
    def _for_each_window(self, windows: list[list[int]], function: WindowFunction) -> Tensor:
        plan = plan_batches(windows, 256, self._settings.batch_tokens, random.Random(0), mixing=0)
        parts = [function(*as_inputs([windows[at] for at in each], self._device)) for each in plan]
        order = torch.tensor([at for each in plan for at in each])
        return torch.cat(parts).cpu()[order.argsort()]
