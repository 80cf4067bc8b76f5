"""AT-DouCNN: two embedding tables, each followed by word-to-word attention and a convolution.

With one channel it is AT-CNN, without attention DouCNN, and with neither Kim's TextCNN.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from fenlei_training.layers.attribution import (
    WindowSpread,
    near_maximum,
    pull_back,
    share_of_maximum,
    share_out,
)
from fenlei_training.layers.convolution import Convolution
from fenlei_training.layers.dropout import Dropout
from fenlei_training.layers.masking import as_weights, masked_softmax, token_mask
from fenlei_training.layers.network import Network, Output
from fenlei_training.layers.word_table import WordTable
from fenlei_training.settings import LARGE_SET, PLAIN, Settings, Share, Widths, WindowSize

# A large data set is trained on for few epochs, so it needs less regularization.
_FOR_LARGE_SETS = {
    "adversarial_step": 0.0,
    "input_dropout": 0.4,
    "learning_rate": 0.001,
    "file_vector_learning_rate": 0.005,
}


class AtDoucnnSettings(Settings):
    paper: ClassVar[dict[str, Any]] = PLAIN | {
        "vector_width": 300,
        "filters": 100,
        "attention_width": 100,
        "optimizer": "adadelta",
        "learning_rate": 1,
        "vector_learning_rate": 1,
        "file_vector_learning_rate": 1,
        "l2": 1e-4,
        "batch_tokens": 4096,
    }

    channels: Literal[1, 2] = 2
    attention: bool = True
    distance_decay: Share = 0.09
    attention_width: PositiveInt = 24
    widths: Widths = (3, 4, 5)
    filters: PositiveInt = 32
    vector_width: PositiveInt = 96
    learning_rate: PositiveFloat = 0.002
    file_vector_learning_rate: NonNegativeFloat = 0.001
    # Attention's cost for each token grows with the window.
    window: WindowSize = 64

    def for_size(self, tokens: int) -> dict[str, float]:
        return super().for_size(tokens) | (_FOR_LARGE_SETS if tokens > LARGE_SET else {})

    @property
    def table_count(self) -> int:
        return self.channels


class TextcnnSettings(AtDoucnnSettings):
    channels: Literal[1, 2] = 1
    attention: bool = False
    filters: PositiveInt = 48
    vector_width: PositiveInt = 192
    window: WindowSize = 256


class WordAttention(nn.Module):
    """αᵢⱼ = softmax over j ≠ i of (1 − λ)^(|j − i| − 1) · v · tanh(W₁hᵢ + W₂hⱼ)."""

    def __init__(self, inputs: int, width: int, distance_decay: float) -> None:
        super().__init__()
        # A convolution of width 1 is a linear layer that export can precompute for each word.
        self.source = Convolution([1], inputs, width)
        self.target = Convolution([1], inputs, width)
        self.context = nn.Linear(width, 1, bias=False)
        self.log_kept = math.log(1 - distance_decay)

    def forward(self, vectors: Tensor, mask: Tensor) -> Tensor:
        pairs = self.source(vectors).unsqueeze(2) + self.target(vectors).unsqueeze(1)
        scores = self.context(pairs.tanh()).squeeze(3)  # [batch, i, j]
        positions = mask.cumsum(1)
        distances = (positions - positions.transpose(1, 2)).abs()
        allowed = (distances > 0).float() * mask * mask.transpose(1, 2)
        decayed = scores * ((distances - 1) * self.log_kept).exp()
        return masked_softmax(decayed, allowed, 2) * allowed


class _Channel(NamedTuple):
    vectors: Tensor
    matrix: Tensor | None
    activations: Tensor
    maxima: Tensor


class AtDoucnn(Network):
    def __init__(
        self, settings: AtDoucnnSettings, tables: Sequence[WordTable], label_count: int
    ) -> None:
        super().__init__(settings, tables, label_count)
        self.method = "attention" if settings.attention else "pooling"
        widths, filters = settings.widths, settings.filters
        self.width = len(widths) * filters
        attended = tables if settings.attention else []
        self.input_dropout = Dropout(settings.input_dropout)
        self.attentions = nn.ModuleList(
            WordAttention(each.width, settings.attention_width, settings.distance_decay)
            for each in attended
        )
        # The convolution over h ⊕ m is split in two, so that export can precompute the h half.
        self.over_words = [Convolution(widths, each.width, filters) for each in tables]
        self.over_contexts = [Convolution(widths, each.width, filters) for each in attended]
        self._registered = nn.ModuleList(self.over_words + self.over_contexts)
        self.spread = WindowSpread(widths, filters)
        self.head = nn.Sequential(
            Dropout(settings.hidden_dropout),
            nn.Linear(len(tables) * self.width, label_count),
        )

    def forward(self, ids: Tensor, lengths: Tensor) -> Output:
        mask = token_mask(ids)
        channels = [self._run_channel(at, ids, mask) for at in range(len(self.tables))]
        pooled = torch.cat([each.maxima for each in channels], 1)

        def attribute(direction: Tensor) -> Tensor:
            gradient, width = pull_back(self.head, pooled, direction), self.width
            parts = (
                self._attribute_channel(at, each, gradient[:, :, at * width : (at + 1) * width])
                for at, each in enumerate(channels)
            )
            return reduce(torch.add, parts)

        attribution, matrix = mask, None
        if matrices := [each.matrix for each in channels if each.matrix is not None]:
            matrix = (matrices[0] + matrices[-1]) / 2
            attribution = matrix.sum(1).unsqueeze(2)
        elif not self.training:
            shares = (
                share_out(each.maxima, near_maximum(each.activations, each.maxima))
                for each in channels
            )
            attribution = self.spread(reduce(torch.add, shares), mask)
        return Output(self.head(pooled), as_weights(attribution, mask), attribute, matrix)

    def _run_channel(self, at: int, ids: Tensor, mask: Tensor) -> _Channel:
        vectors = self.input_dropout(self.tables[at](ids))
        if self.attentions:
            matrix = self.attentions[at](vectors, mask)
            summed = self.over_words[at](vectors) + self.over_contexts[at](matrix @ vectors)
            activations = summed.relu() * mask  # [batch, length, filters]
        else:
            matrix, activations = None, self.over_words[at].rectified(vectors, mask)
        return _Channel(vectors, matrix, activations, activations.amax(1))

    def _attribute_channel(self, at: int, channel: _Channel, gradient: Tensor) -> Tensor:
        gradient = share_of_maximum(channel.activations, channel.maxima, gradient)
        parts = self.over_words[at].attribute(channel.vectors, gradient)
        if channel.matrix is None:
            return parts
        of_contexts = channel.matrix.transpose(1, 2) @ self.over_contexts[at].pull_back(gradient)
        return parts + (channel.vectors * of_contexts).sum(2, keepdim=True)
