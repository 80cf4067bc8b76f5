"""IABLSTM: a bidirectional LSTM under attention.

The paper's W_fw h→ + W_bw h← is one matrix over the joined states, written in two halves, so
this is also its ABLSTM baseline.
"""

from collections.abc import Sequence

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from fenlei_training.architectures.network import Network
from fenlei_training.layers.attention import Attention
from fenlei_training.layers.dropout import Dropout
from fenlei_training.layers.masking import token_mask
from fenlei_training.layers.recurrence import Recurrence
from fenlei_training.settings import Settings
from fenlei_training.word_table import WordTable


class IablstmSettings(Settings):
    units: PositiveInt = 64
    attention_width: PositiveInt = 64
    vector_width: PositiveInt = 128
    learning_rate: PositiveFloat = 0.002


class Iablstm(Network):
    settings_type = IablstmSettings

    def __init__(
        self, settings: IablstmSettings, tables: Sequence[WordTable], label_count: int
    ) -> None:
        super().__init__(settings, tables, label_count)
        self.input_dropout = Dropout(settings.input_dropout)
        self.recurrence = Recurrence(tables[0].width, settings.units)
        self.attention = Attention(self.recurrence.width, settings.attention_width)
        self.head = nn.Sequential(
            Dropout(settings.hidden_dropout), nn.Linear(self.recurrence.width, label_count)
        )

    def forward(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        states = self.recurrence(self.input_dropout(self.tables[0](ids)), lengths)
        weights = self.attention(states, token_mask(ids))  # [batch, length, 1]
        summary = (weights.transpose(1, 2) @ states).squeeze(1)
        return self.head(summary), weights.squeeze(2)
