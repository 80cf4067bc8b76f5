"""IABLSTM: a bidirectional LSTM with attention pooling.

The paper's W_fw h→ + W_bw h← is one matrix over the joined states, written in two halves, so
this is also its ABLSTM baseline.
"""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from fenlei_training.layers.attention import Attention
from fenlei_training.layers.attribution import pull_back
from fenlei_training.layers.dropout import Dropout
from fenlei_training.layers.masking import as_weights, token_mask
from fenlei_training.layers.network import Network, Output
from fenlei_training.layers.recurrence import Recurrence
from fenlei_training.layers.word_table import WordTable
from fenlei_training.settings import PLAIN, Settings


class IablstmSettings(Settings):
    paper: ClassVar[dict[str, Any]] = PLAIN | {
        "vector_width": 300,
        "units": 300,
        "attention_width": 300,
        "window": 300,
        "hidden_dropout": 0,
        "l2": 0.001,
        "decay_rate": 0.9,
        "batch_tokens": 20_000,
    }

    pooling: Literal["attention", "mean", "last"] = "attention"
    directions: Literal[1, 2] = 2
    units: PositiveInt = 64
    attention_width: PositiveInt = 64
    learning_rate: PositiveFloat = 0.002


class Iablstm(Network):
    def __init__(
        self, settings: IablstmSettings, tables: Sequence[WordTable], label_count: int
    ) -> None:
        super().__init__(settings, tables, label_count)
        self.pooling = settings.pooling
        self.method = "attention" if self.pooling == "attention" else "pooling"
        self.input_dropout = Dropout(settings.input_dropout)
        self.recurrence = Recurrence(tables[0].width, settings.units, settings.directions)
        self.attention = Attention(self.recurrence.width, settings.attention_width)
        self.head = nn.Sequential(
            Dropout(settings.hidden_dropout), nn.Linear(self.recurrence.width, label_count)
        )

    def forward(self, ids: Tensor, lengths: Tensor) -> Output:
        states = self.recurrence(self.input_dropout(self.tables[0](ids)), lengths)
        mask = attribution = token_mask(ids)
        if self.pooling == "attention":
            summary, attribution = self.attention.pool(states, mask)
        elif self.pooling == "mean":
            summary = (states * mask).sum(1) / lengths.float().unsqueeze(1)
        else:
            summary = self.recurrence.final_states(states, mask, lengths)
        weights = as_weights(attribution, mask)

        def attribute(direction: Tensor) -> Tensor:
            gradient = pull_back(self.head, summary, direction)
            shares = None if self.pooling == "last" else weights.unsqueeze(2)
            return self.recurrence.attribute(states, mask, gradient, shares)

        return Output(self.head(summary), weights, attribute)
