"""Runs a torch network over many texts, without gradients."""

import random

import torch
from torch import Tensor

from fenlei_training.data.batches import as_inputs, plan_batches, split_all
from fenlei_training.data.tasks import Task
from fenlei_training.layers.network import Network, WindowFunction

_BATCH_ROWS, _BATCH_TOKENS = 256, 4096


def window_logits(network: Network, texts: list[list[int]], window: int) -> Tensor:
    """Return the logits of every window, as [windows, labels]."""
    windows, _ = split_all(texts, window)
    device = next(network.parameters()).device
    return _for_each_window(windows, device, lambda ids, lengths: network(ids, lengths).logits)


def for_each_text(
    texts: list[list[int]], window: int, task: Task, device: torch.device, function: WindowFunction
) -> Tensor:
    """Apply the function to every window, and join each text's windows as logits are joined."""
    windows, owners = split_all(texts, window)
    return task.join(_for_each_window(windows, device, function), owners)


@torch.no_grad()
def _for_each_window(
    windows: list[list[int]], device: torch.device, function: WindowFunction
) -> Tensor:
    plan = plan_batches(windows, _BATCH_ROWS, _BATCH_TOKENS, random.Random(0), mixing=0)
    parts = [function(*as_inputs([windows[at] for at in each], device)) for each in plan]
    order = torch.tensor([at for each in plan for at in each])
    return torch.cat(parts).float().cpu()[order.argsort()]
