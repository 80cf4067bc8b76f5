"""What every architecture is."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn

from fenlei.bundle import Method
from fenlei_training.word_table import WordTable

# Gives something for each window, from its ids and lengths.
WindowFunction = Callable[[Tensor, Tensor], Tensor]


class Network(nn.Module):
    method: Method = "attention"

    def __init__(self, settings: Any, tables: Sequence[WordTable], label_count: int) -> None:
        super().__init__()
        self.tables = list(tables)
        self._registered_tables = nn.ModuleList(tables)

    def forward(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
        """Logits [batch, labels] and token weights [batch, length], from ids [batch, length].

        Ids are zero after each text. Weights are at least 0 and sum to 1; in training they go
        unused. A third output, if any, is attention from token to token [batch, length, length].
        """
        raise NotImplementedError

    def finish(self, for_each_text: Callable[[WindowFunction], Tensor], labels: list[int]) -> None:
        """A last step after gradient descent, with the training texts at hand."""
