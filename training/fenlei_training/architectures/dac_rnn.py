"""DAC-RNN: a recurrent and a convolutional channel, each under attention."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, ClassVar, Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from fenlei_training.architectures.network import Network
from fenlei_training.layers.attention import Attention
from fenlei_training.layers.convolution import Convolution
from fenlei_training.layers.dropout import Dropout
from fenlei_training.layers.masking import as_weights, token_mask
from fenlei_training.layers.recurrence import Recurrence
from fenlei_training.settings import PLAIN, Settings
from fenlei_training.word_table import WordTable


class DacRnnSettings(Settings):
    # The paper's table of sizes did not survive as text; these are common ones.
    paper: ClassVar[dict[str, Any]] = PLAIN | {
        "vector_width": 128,
        "units": 128,
        "attention_width": 128,
        "batch_tokens": 16_384,
    }

    channels: Literal["both", "recurrent", "convolutional"] = "both"
    attention: bool = True
    units: PositiveInt = 64
    widths: tuple[PositiveInt, PositiveInt] = (2, 3)
    attention_width: PositiveInt = 32
    hidden_width: PositiveInt = 128
    vector_width: PositiveInt = 96
    learning_rate: PositiveFloat = 0.002


class RecurrentChannel(nn.Module):
    def __init__(self, inputs: int, settings: DacRnnSettings) -> None:
        super().__init__()
        self.recurrence = Recurrence(inputs, settings.units)
        self.width = self.recurrence.width
        self.attention = (
            Attention(self.width, settings.attention_width) if settings.attention else None
        )

    def forward(self, vectors: Tensor, mask: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        states = self.recurrence(vectors, lengths)
        if self.attention is None:
            return self.recurrence.final_states(states, mask, lengths), mask
        return self.attention.pool(states, mask)


class ConvolutionalChannel(nn.Module):
    """C₃ = [C₁, CNN₂(C₁), CNN₂(X)], each part with its own zeros around it."""

    def __init__(self, inputs: int, settings: DacRnnSettings) -> None:
        super().__init__()
        self.width = inputs
        self.first, self.second = (Convolution([each], inputs, inputs) for each in settings.widths)
        self.attention = Attention(inputs, settings.attention_width) if settings.attention else None

    def forward(self, vectors: Tensor, mask: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        first = self.first.rectified(vectors, mask)
        parts = [first, self.second.rectified(first, mask), self.second.rectified(vectors, mask)]
        credit = mask
        if self.attention is not None:
            scores = torch.cat([self.attention.score(part) for part in parts], 2) + (mask - 1) * 1e9
            # One softmax over all three parts: [batch, length, 3]
            odds = (scores - scores.amax((1, 2), keepdim=True)).exp()
            shares = odds / odds.sum((1, 2), keepdim=True)
            parts = [part * shares[:, :, at : at + 1] for at, part in enumerate(parts)]
            credit = shares.sum(2, keepdim=True)
        return reduce(torch.maximum, [part.amax(1) for part in parts]), credit


class DacRnn(Network):
    def __init__(
        self, settings: DacRnnSettings, tables: Sequence[WordTable], label_count: int
    ) -> None:
        super().__init__(settings, tables, label_count)
        self.method = "attention" if settings.attention else "pooling"
        self.input_dropout = Dropout(settings.input_dropout)
        channels: list[RecurrentChannel | ConvolutionalChannel] = []
        if settings.channels != "convolutional":
            channels.append(RecurrentChannel(tables[0].width, settings))
        if settings.channels != "recurrent":
            channels.append(ConvolutionalChannel(tables[0].width, settings))
        self.channels = nn.ModuleList(channels)
        self.head = nn.Sequential(
            nn.Linear(sum(channel.width for channel in channels), settings.hidden_width),
            nn.ReLU(),
            Dropout(settings.hidden_dropout),
            nn.Linear(settings.hidden_width, label_count),
        )

    def forward(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        mask = token_mask(ids)
        vectors = self.input_dropout(self.tables[0](ids))
        summaries, credit = zip(
            *(each(vectors, mask, lengths) for each in self.channels), strict=True
        )
        return self.head(torch.cat(summaries, 1)), as_weights(reduce(torch.add, credit), mask)
