"""What every architecture is."""

from collections.abc import Sequence
from typing import Any, ClassVar

from torch import Tensor, nn

from fenlei.bundle import Method
from fenlei_training.settings import Settings
from fenlei_training.word_table import WordTable


class Network(nn.Module):
    settings_type: ClassVar[type[Settings]]
    method: Method = "attention"

    def __init__(self, settings: Any, tables: Sequence[WordTable], label_count: int) -> None:
        super().__init__()
        self.tables = list(tables)
        self._registered_tables = nn.ModuleList(tables)

    def forward(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Ids [batch, length], zero after each text, to logits [batch, labels] and token weights
        [batch, length]. Weights are at least 0 and sum to 1; in training they go unused.
        """
        raise NotImplementedError
