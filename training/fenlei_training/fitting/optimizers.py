"""The optimisers that the recipes name."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import optim

from fenlei_training.layers.network import Network
from fenlei_training.settings import Settings

_RHO = 0.95


class SparseAdadelta(optim.Optimizer):
    """Adadelta for sparse gradients. A row's averages catch up on the steps that passed it by."""

    def __init__(self, params: list[dict[str, Any]]) -> None:
        super().__init__(params, {})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            (table,) = group["params"]
            state = self.state[table]
            if not state:
                state.update(step=0, last=table.new_zeros(len(table), 1))
                state.update(slopes=torch.zeros_like(table), moves=torch.zeros_like(table))
            sparse = table.grad.coalesce()
            rows, slope = sparse.indices()[0], sparse.values()
            missed = _RHO ** (state["step"] - state["last"][rows]).clamp(max=500)
            slopes = (state["slopes"][rows] * missed).lerp(slope.square(), 1 - _RHO)
            moves = state["moves"][rows] * missed
            move = ((moves + 1e-6) / (slopes + 1e-6)).sqrt() * slope
            state["step"] += 1
            state["last"][rows], state["slopes"][rows] = state["step"], slopes
            state["moves"][rows] = moves.lerp(move.square(), 1 - _RHO)
            table.index_add_(0, rows, move, alpha=-group["lr"])


_Build = Callable[..., optim.Optimizer]
_KINDS: dict[str, tuple[_Build, _Build]] = {
    "adam": (partial(optim.Adam, fused=True), optim.SparseAdam),
    "sgd": (optim.SGD, optim.SGD),
    "adadelta": (partial(optim.Adadelta, rho=_RHO), SparseAdadelta),
}


class Optimizers:
    """One for the layers and one for the word tables, whose gradients are sparse."""

    def __init__(self, network: Network, settings: Settings) -> None:
        tables = {id(table.weight) for table in network.tables}
        layers = [each for each in network.parameters() if id(each) not in tables]
        rates = {False: settings.vector_learning_rate, True: settings.file_vector_learning_rate}
        for table in network.tables:
            table.weight.requires_grad_(rates[table.from_file] > 0)
        trained = [each for each in network.tables if each.weight.requires_grad]
        rows = [{"params": [each.weight], "lr": rates[each.from_file]} for each in trained]
        for_layers, for_tables = _KINDS[settings.optimizer]
        self._optimizers = [
            for_layers(layers, settings.learning_rate, weight_decay=settings.l2),
            *([for_tables(rows)] if rows else []),
        ]
        self._decay_unit = settings.decay_unit
        self._schedulers = [
            optim.lr_scheduler.StepLR(each, settings.decay_every, settings.decay_rate)
            for each in self._optimizers
        ]

    def step(self, loss: torch.Tensor) -> None:
        torch.autograd.backward(loss)
        for optimizer in self._optimizers:
            optimizer.step()
            optimizer.zero_grad()
        self.count("steps")

    def count(self, unit: str) -> None:
        """Note that a step or an epoch has passed, and decay the learning rates when it is time."""
        if unit == self._decay_unit:
            for scheduler in self._schedulers:
                scheduler.step()
