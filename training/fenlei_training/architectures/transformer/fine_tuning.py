"""Fine-tunes a transformer, within a budget of tokens so that a seed gives the same model."""

import logging
import math
import random
from collections.abc import Iterator
from contextlib import AbstractContextManager

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import optim

from fenlei.errors import SettingError
from fenlei.progress import track
from fenlei_training.architectures.blend.wide.linear import Fit, fit_for_task, one_row_a_label
from fenlei_training.architectures.transformer.network import Transformer
from fenlei_training.architectures.transformer.settings import FineTuning
from fenlei_training.data.batches import Encoded, as_inputs, plan_batches, split_all
from fenlei_training.data.tasks import MultiLabel, Task
from fenlei_training.fitting.distillation import join_taught
from fenlei_training.fitting.predicting import for_each_text

logger = logging.getLogger(__name__)

_BATCH_TOKENS = 2048
_WARMUP_SHARE = 0.1
_HEAD_LEARNING_RATE = 1e-3
# The head starts from a regression on rows with about this many tokens in all.
_HEAD_TOKENS = 60_000
_HEAD_C = 30
# One window may lack a label that another has, so a multi-label step sees several of a text.
_WINDOWS_FOR_SEVERAL_LABELS = 4


def fast_precision(device: torch.device) -> AbstractContextManager[object]:
    """Use bfloat16 where the hardware has it, which triples the speed of a CPU."""
    if device.type == "cuda":
        has_it = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        capabilities = torch.cpu.get_capabilities()
        has_it = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=has_it)


def fine_tune(
    network: Transformer,
    rows: Encoded,
    task: Task,
    settings: FineTuning,
    seed: int,
    taught: Encoded | None = None,
) -> int:
    """Train the head alone, then the upper layers with it. Return the number of tokens read."""
    shuffler, device = random.Random(seed), network.head.weight.device
    longest = settings.window * (_WINDOWS_FOR_SEVERAL_LABELS if isinstance(task, MultiLabel) else 1)
    _start_head(network, _crop(rows, longest, shuffler), task, settings.window, shuffler)
    rows = join_taught(rows, taught, shuffler) if taught else rows
    batches = list(_plan(rows, longest, settings, shuffler))
    optimizer = optim.AdamW(_parameter_groups(network, settings), weight_decay=0.01, fused=True)
    steps, warmup = len(batches), math.ceil(_WARMUP_SHARE * len(batches))
    scheduler = optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / warmup, (steps - step) / (steps - warmup + 1))
    )
    network.train()
    for step, batch in enumerate(track(batches, "Fine-tuning the transformer"), 1):
        windows, owners = split_all(batch.texts, settings.window)
        with fast_precision(device):
            logits = network(*as_inputs(windows, device)).logits.float()
        targets = task.targets(batch.labels).to(device)
        loss = task.weighted_loss(task.join(logits, owners), targets, settings.label_smoothing)
        torch.autograd.backward(loss)
        if not torch.nn.utils.clip_grad_norm_(network.parameters(), 1).isfinite():
            raise SettingError("Fine-tuning diverged. Lower the transformer's learning_rate.")
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
        if step % warmup == 0:
            logger.debug("Step %d of %d: loss %.3f", step, steps, loss.detach())
    network.eval()
    return sum(len(ids) for batch in batches for ids in batch.texts)


def _crop(rows: Encoded, longest: int, shuffler: random.Random) -> Encoded:
    """Take a random part of each long text, so that a budget reaches many texts."""
    starts = (shuffler.randrange(max(1, len(ids) - longest + 1)) for ids in rows.texts)
    cropped = [ids[at : at + longest] for ids, at in zip(rows.texts, starts, strict=True)]
    return Encoded(cropped, rows.labels)


def _plan(
    rows: Encoded, longest: int, settings: FineTuning, shuffler: random.Random
) -> Iterator[Encoded]:
    tokens = sum(min(len(ids), longest) for ids in rows.texts)
    left, batch_size = (
        settings.token_budget(tokens, len(rows.texts)),
        settings.rows_a_batch(len(rows.texts)),
    )
    while True:
        epoch = _crop(rows, longest, shuffler)
        for batch in map(
            epoch.take, plan_batches(epoch.texts, batch_size, _BATCH_TOKENS, shuffler)
        ):
            yield batch
            if (left := left - sum(map(len, batch.texts))) <= 0:
                return


def _parameter_groups(network: Transformer, settings: FineTuning) -> list[dict[str, object]]:
    frozen = int(settings.frozen_share * len(network.layers))
    network.requires_grad_(False)
    upper, head = network.layers[frozen:].requires_grad_(), network.head.requires_grad_()
    # The usual rates for BERT's sizes fall in proportion to the width.
    rate = settings.learning_rate or 0.04 / network.head.in_features
    return [
        {"params": list(upper.parameters()), "lr": rate},
        {"params": list(head.parameters()), "lr": _HEAD_LEARNING_RATE},
    ]


@torch.no_grad()
def _start_head(
    network: Transformer, rows: Encoded, task: Task, window: int, shuffler: random.Random
) -> None:
    """A random head would spend the first steps spoiling what the encoder knows."""
    order = shuffler.sample(range(len(rows.texts)), len(rows.texts))
    count = 1 + int((np.cumsum([len(rows.texts[row]) for row in order]) < _HEAD_TOKENS).sum())
    one_of_each = {label: row for row in order for label in rows.labels[row]}
    some = rows.take(sorted({*order[:count], *one_of_each.values()}))
    device = network.head.weight.device
    with fast_precision(device):
        states = for_each_text(some.texts, window, task, device, network.pool).numpy()
    mean = states.mean(0)
    scale = np.linalg.norm(states - mean, axis=1).mean() + 1e-9

    def fit(classes: np.ndarray, weights: np.ndarray) -> Fit:
        regression = LogisticRegression(alpha=1 / _HEAD_C, max_iter=100)
        return one_row_a_label(regression.fit((states - mean) / scale, classes, weights))

    weights, bias = fit_for_task(fit, task, some.labels, len(mean))
    network.centre.copy_(torch.from_numpy(mean))
    network.head.weight.copy_(torch.from_numpy(weights.T / scale))
    network.head.bias.copy_(torch.from_numpy(bias))
