"""What every architecture is."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn

from fenlei.bundle import Method
from fenlei_training.data.tasks import Positions, Task
from fenlei_training.layers.word_table import WordTable

# Gives something for each window, from its ids and lengths.
WindowFunction = Callable[[Tensor, Tensor], Tensor]


class Output(NamedTuple):
    logits: Tensor  # [batch, labels]
    # [batch, length]: at least 0, with a sum of 1. Training leaves them unused.
    weights: Tensor
    # From a direction among the logits [batch, labels] to how far each token pushed that way
    # [batch, length, 1].
    attribute: Callable[[Tensor], Tensor]
    # Attention from token to token [batch, length, length].
    matrix: Tensor | None = None


class Network(nn.Module):
    method: Method = "attention"

    def __init__(self, settings: Any, tables: Sequence[WordTable], label_count: int) -> None:
        super().__init__()
        self.tables = list(tables)
        self._registered_tables = nn.ModuleList(tables)

    def forward(self, ids: Tensor, lengths: Tensor) -> Output:
        """Ids [batch, length] are zero after each text."""
        raise NotImplementedError

    def finish(
        self, for_each_text: Callable[[WindowFunction], Tensor], labels: list[Positions], task: Task
    ) -> None:
        """A last step after gradient descent, with the training texts at hand."""
