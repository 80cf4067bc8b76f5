"""Blend: a convolution under attention, on an encoder's word vectors, beside a linear part.

It is the default, and no paper's. `blending.py` trains it.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import torch
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)
from torch import Tensor, nn

from fenlei_training.architectures.network import Network, Reading
from fenlei_training.layers.attention import Attention
from fenlei_training.layers.convolution import Convolution
from fenlei_training.layers.credit import gate, pull_back, share_of_maximum
from fenlei_training.layers.dropout import Dropout
from fenlei_training.layers.masking import as_weights, token_mask
from fenlei_training.settings import LARGE_SET, Settings, Share, Widths
from fenlei_training.wide.layer import Wide, trace_terms
from fenlei_training.word_table import WordTable

Effort = Literal["fast", "normal", "best"]

_EPOCH_FACTORS: dict[Effort, float] = {"fast": 0.4, "normal": 1, "best": 1.6}
_EFFORTS: dict[str, dict[str, Any]] = {
    "fast": {"filters": 64},
    "best": {"widths": (1, 3, 5), "input_dropout": 0.4},
}
# Vectors that are learned from the training texts alone have less to say, and must be trained.
_WITHOUT_ENCODER = {"vector_width": 128, "input_dropout": 0.5, "character_share": 0.5}


class BlendSettings(Settings):
    pretrained: Annotated[str, Field(min_length=1)] = "auto"
    effort: Effort = "normal"
    widths: Widths = (1, 3)
    filters: PositiveInt = 128
    attention_width: PositiveInt = 32
    max_pairs: NonNegativeInt = 100_000
    train_on_held_out: bool = True
    vector_width: PositiveInt = 256
    character_share: NonNegativeFloat = 0.3
    input_dropout: Share = 0.3
    hidden_dropout: Share = 0.3
    spelling_rate: Share = 0.1
    adversarial_step: NonNegativeFloat = 0
    learning_rate: PositiveFloat = 0.002
    file_vector_learning_rate: NonNegativeFloat = 0

    @model_validator(mode="before")
    @classmethod
    def _follow_effort(cls, given: dict[str, Any]) -> dict[str, Any]:
        alone = _WITHOUT_ENCODER if given.get("pretrained") == "none" else {}
        return _EFFORTS.get(str(given.get("effort")), {}) | alone | given

    def for_size(self, tokens: int) -> dict[str, float]:
        epochs = min(16, max(2, 16 * (100_000 / tokens) ** 0.6)) * _EPOCH_FACTORS[self.effort]
        # On a small set, moving the words that it has would leave all others behind.
        rate = 0.004 if tokens > LARGE_SET else 0.0
        return {"epochs": math.ceil(epochs), "file_vector_learning_rate": rate}

    @property
    def piece_share(self) -> float:
        return 0.15


class Blend(Network):
    def __init__(
        self, settings: BlendSettings, tables: Sequence[WordTable], label_count: int
    ) -> None:
        super().__init__(settings, tables, label_count)
        self.input_dropout = Dropout(settings.input_dropout)
        self.convolution = Convolution(settings.widths, tables[0].width, settings.filters)
        self.attention = Attention(self.convolution.width, settings.attention_width)
        self.output = nn.Linear(2 * self.convolution.width, label_count)
        self.head = nn.Sequential(Dropout(settings.hidden_dropout), self.output)
        self.wide: Wide | None = None

    def forward(self, ids: Tensor, lengths: Tensor) -> Reading:
        mask = token_mask(ids)
        vectors = self.input_dropout(self.tables[0](ids))
        activations = self.convolution.rectified(vectors, mask)  # [batch, length, filters]
        summary, attention = self.attention.pool(activations, mask)
        maxima = activations.amax(1)
        pooled = torch.cat([summary, maxima], 1)
        logits, terms = self.head(pooled), None
        if self.wide is not None:
            wide_logits, terms = self.wide(ids)
            logits = logits + wide_logits

        def trace_back(direction: Tensor) -> Tensor:
            gradient, width = pull_back(self.head, pooled, direction), self.convolution.width
            attended = gate(activations) * attention * gradient[:, :, :width]
            highest = share_of_maximum(activations, maxima, gradient[:, :, width:])
            deep = self.convolution.trace_back(vectors, attended + highest)
            return deep if terms is None else deep + trace_terms(terms, direction)

        return Reading(logits, as_weights(attention, mask), trace_back)
