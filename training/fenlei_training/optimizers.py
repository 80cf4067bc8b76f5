"""The optimisers that the recipes name."""

from collections.abc import Callable
from functools import partial

import torch
from torch import optim

from fenlei_training.architectures.network import Network
from fenlei_training.settings import Settings

_Build = Callable[..., optim.Optimizer]
_adadelta = partial(optim.Adadelta, rho=0.95)
_KINDS: dict[str, tuple[_Build, _Build]] = {
    "adam": (partial(optim.Adam, fused=True), optim.SparseAdam),
    "sgd": (optim.SGD, optim.SGD),
    "adadelta": (_adadelta, _adadelta),
}


class Optimizers:
    """One for the layers and one for the word tables, whose gradients are sparse."""

    def __init__(self, network: Network, settings: Settings) -> None:
        tables = {id(table.weight) for table in network.tables}
        layers = [each for each in network.parameters() if id(each) not in tables]
        rates = {False: settings.vector_learning_rate, True: settings.file_vector_learning_rate}
        rows = [{"params": [each.weight], "lr": rates[each.from_file]} for each in network.tables]
        for_layers, for_tables = _KINDS[settings.optimizer]
        self._optimizers = [
            for_layers(layers, settings.learning_rate, weight_decay=settings.l2),
            for_tables(rows),
        ]
        self._dense_tables = network.tables if settings.optimizer == "adadelta" else []
        self._settings = settings
        self._elapsed = 0

    def step(self, loss: torch.Tensor) -> None:
        torch.autograd.backward(loss)
        for table in self._dense_tables:
            if table.weight.grad is not None:
                table.weight.grad = table.weight.grad.to_dense()
        for optimizer in self._optimizers:
            optimizer.step()
            optimizer.zero_grad()
        self.count("steps")

    def count(self, unit: str) -> None:
        """Note that a step or an epoch has passed, and decay the learning rates when it is time."""
        if unit != self._settings.decay_unit:
            return
        self._elapsed += 1
        if self._elapsed % self._settings.decay_every == 0:
            for optimizer in self._optimizers:
                for group in optimizer.param_groups:
                    group["lr"] *= self._settings.decay_rate
