"""DAC-RNN: a recurrent and a convolutional channel, each with attention."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from fenlei_training.layers.attention import Attention
from fenlei_training.layers.attribution import gate, pull_back, share_of_maximum
from fenlei_training.layers.convolution import Convolution
from fenlei_training.layers.dropout import Dropout
from fenlei_training.layers.masking import as_weights, token_mask
from fenlei_training.layers.network import Network, Output
from fenlei_training.layers.recurrence import Recurrence
from fenlei_training.layers.tracing import split_positions
from fenlei_training.layers.word_table import WordTable
from fenlei_training.settings import PLAIN, Settings


class DacRnnSettings(Settings):
    # Our text-only copy of the paper lacks its table of sizes, so these are common values.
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


class Summary(NamedTuple):
    features: Tensor  # [batch, width]
    attribution: Tensor  # [batch, length, 1]
    attribute: Callable[[Tensor], Tensor]  # Takes a gradient [batch, 1, width].


class RecurrentChannel(nn.Module):
    def __init__(self, inputs: int, settings: DacRnnSettings) -> None:
        super().__init__()
        self.recurrence = Recurrence(inputs, settings.units)
        self.width = self.recurrence.width
        self.attention = (
            Attention(self.width, settings.attention_width) if settings.attention else None
        )

    def forward(self, vectors: Tensor, mask: Tensor, lengths: Tensor) -> Summary:
        states = self.recurrence(vectors, lengths)
        if self.attention is None:
            features, shares = self.recurrence.final_states(states, mask, lengths), None
        else:
            features, shares = self.attention.pool(states, mask)
        attribute = partial(self.recurrence.attribute, states, mask, shares=shares)
        return Summary(features, mask if shares is None else shares, attribute)


class ConvolutionalChannel(nn.Module):
    """Computes C₃ = [C₁, CNN₂(C₁), CNN₂(X)], zero-padding each part separately."""

    def __init__(self, inputs: int, settings: DacRnnSettings) -> None:
        super().__init__()
        self.width = inputs
        self.first, self.second = (Convolution([each], inputs, inputs) for each in settings.widths)
        self.attention = Attention(inputs, settings.attention_width) if settings.attention else None

    def forward(self, vectors: Tensor, mask: Tensor, lengths: Tensor) -> Summary:
        first = self.first.rectified(vectors, mask)
        parts = [first, self.second.rectified(first, mask), self.second.rectified(vectors, mask)]
        joined, weights = torch.cat(parts, 1), torch.cat([mask] * len(parts), 1)
        if self.attention is not None:  # One softmax spans all three parts.
            weights = self.attention.weigh(joined, weights).transpose(1, 2)
        weighed = joined * weights  # [batch, 3 * length, width]
        maxima = weighed.amax(1)

        def attribute(gradient: Tensor) -> Tensor:
            claimed = share_of_maximum(weighed, maxima, gradient) * weights
            of_first, of_both, of_second = split_positions(claimed, len(parts))
            of_first = of_first + self.second.pull_back(of_both) * gate(first)
            return self.first.attribute(vectors, of_first) + self.second.attribute(
                vectors, of_second
            )

        shares = [mask] if self.attention is None else split_positions(weights, len(parts))
        return Summary(maxima, reduce(torch.add, shares), attribute)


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
        self.bounds = list(accumulate((channel.width for channel in channels), initial=0))
        self.head = nn.Sequential(
            nn.Linear(self.bounds[-1], settings.hidden_width),
            nn.ReLU(),
            Dropout(settings.hidden_dropout),
            nn.Linear(settings.hidden_width, label_count),
        )

    def forward(self, ids: Tensor, lengths: Tensor) -> Output:
        mask = token_mask(ids)
        vectors = self.input_dropout(self.tables[0](ids))
        summaries: list[Summary] = [each(vectors, mask, lengths) for each in self.channels]
        joined = torch.cat([each.features for each in summaries], 1)

        def attribute(direction: Tensor) -> Tensor:
            gradient = pull_back(self.head, joined, direction)
            parts = (
                each.attribute(gradient[:, :, start:end])
                for each, (start, end) in zip(summaries, pairwise(self.bounds), strict=True)
            )
            return reduce(torch.add, parts)

        attribution = reduce(torch.add, [each.attribution for each in summaries])
        return Output(self.head(joined), as_weights(attribution, mask), attribute)
