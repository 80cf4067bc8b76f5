"""AT-DouCNN: two word tables, each with attention from word to word under a convolution.

With one channel it is AT-CNN, without attention DouCNN, and with neither Kim's TextCNN.
"""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from fenlei_training.architectures.network import Network
from fenlei_training.layers.convolution import Convolution
from fenlei_training.layers.credit import WindowSpread, near_maximum, share_out
from fenlei_training.layers.dropout import Dropout
from fenlei_training.layers.masking import as_weights, masked_softmax, token_mask
from fenlei_training.settings import PLAIN, Settings, Share, Widths, WindowSize
from fenlei_training.word_table import WordTable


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
    # Attention's cost for each token grows with the window.
    window: WindowSize = 64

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
        # Convolutions of width 1 are linear layers that fold into the word table.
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


class AtDoucnn(Network):
    def __init__(
        self, settings: AtDoucnnSettings, tables: Sequence[WordTable], label_count: int
    ) -> None:
        super().__init__(settings, tables, label_count)
        self.method = "attention" if settings.attention else "pooling"
        widths, filters = settings.widths, settings.filters
        attended = tables if settings.attention else []
        self.input_dropout = Dropout(settings.input_dropout)
        self.attentions = nn.ModuleList(
            WordAttention(each.width, settings.attention_width, settings.distance_decay)
            for each in attended
        )
        # The convolution over h ⊕ m in two halves, so that the half over h can be folded.
        self.over_words = nn.ModuleList(Convolution(widths, each.width, filters) for each in tables)
        self.over_contexts = nn.ModuleList(
            Convolution(widths, each.width, filters) for each in attended
        )
        self.spread = WindowSpread(widths, filters)
        self.head = nn.Sequential(
            Dropout(settings.hidden_dropout),
            nn.Linear(len(tables) * len(widths) * filters, label_count),
        )

    def forward(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
        mask = token_mask(ids)
        pooled, matrices, credit = [], [], mask * 0
        for channel, table in enumerate(self.tables):
            vectors = self.input_dropout(table(ids))
            summed = self.over_words[channel](vectors)  # [batch, length, filters]
            if self.attentions:
                matrices.append(self.attentions[channel](vectors, mask))
                summed = summed + self.over_contexts[channel](matrices[-1] @ vectors)
            activations = summed.relu() * mask
            pooled.append(activations.amax(1))
            if not self.attentions and not self.training:
                claims = near_maximum(activations, pooled[-1])
                credit = credit + self.spread(share_out(pooled[-1], claims), mask)
        logits = self.head(torch.cat(pooled, 1))
        if not matrices:
            return logits, as_weights(credit, mask)
        matrix = (matrices[0] + matrices[-1]) / 2
        return logits, as_weights(matrix.sum(1).unsqueeze(2), mask), matrix
