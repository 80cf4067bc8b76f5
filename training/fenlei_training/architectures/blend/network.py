"""Blend's network: a convolution under attention, beside the linear classifiers' look-ups."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Annotated, Any, ClassVar, Literal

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

from fenlei_training.architectures.blend.wide.layer import Wide, attribute_terms
from fenlei_training.layers.attention import Attention
from fenlei_training.layers.attribution import gate, pull_back, share_of_maximum
from fenlei_training.layers.convolution import Convolution
from fenlei_training.layers.dropout import Dropout
from fenlei_training.layers.masking import as_weights, token_mask
from fenlei_training.layers.network import Network, Output
from fenlei_training.layers.word_table import WordTable
from fenlei_training.settings import LARGE_SET, Settings, Share, Widths

Effort = Literal["fast", "normal", "best"]

_EPOCH_FACTORS: dict[Effort, float] = {"fast": 0.4, "normal": 1, "best": 1.3}
_EFFORTS: dict[str, dict[str, Any]] = {
    "fast": {"filters": 64},
    "best": {"members": 3, "filters": 96},
}
# Vectors that are learned from the training texts alone have less to say, and must be trained.
_WITHOUT_ENCODER = {"vector_width": 128, "input_dropout": 0.5, "character_share": 0.5}
_SMALL_SET = 40_000  # tokens


class BlendSettings(Settings):
    paper: ClassVar[None] = None

    pretrained: Annotated[str, Field(min_length=1)] = "auto"
    effort: Effort = "normal"
    members: PositiveInt = 1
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
        gentler = {"learning_rate": 0.001, "hidden_dropout": 0.45} if tokens < _SMALL_SET else {}
        epochs = math.ceil(epochs) * self.members
        patience = self.patience * self.members
        return {"epochs": epochs, "patience": patience, "file_vector_learning_rate": rate} | gentler

    @property
    def piece_share(self) -> float:
        return 0.15


class Member(nn.Module):
    """A convolution, pooled by attention and by maximum."""

    def __init__(self, settings: BlendSettings, inputs: int, label_count: int) -> None:
        super().__init__()
        self.convolution = Convolution(settings.widths, inputs, settings.filters)
        self.attention = Attention(self.convolution.width, settings.attention_width)
        self.output = nn.Linear(2 * self.convolution.width, label_count)
        self.head = nn.Sequential(Dropout(settings.hidden_dropout), self.output)

    def forward(self, vectors: Tensor, mask: Tensor) -> Output:
        activations = self.convolution.rectified(vectors, mask)  # [batch, length, filters]
        summary, attention = self.attention.pool(activations, mask)
        maxima = activations.amax(1)
        pooled = torch.cat([summary, maxima], 1)

        def attribute(direction: Tensor) -> Tensor:
            gradient, width = pull_back(self.head, pooled, direction), self.convolution.width
            attended = gate(activations) * attention * gradient[:, :, :width]
            highest = share_of_maximum(activations, maxima, gradient[:, :, width:])
            return self.convolution.attribute(vectors, attended + highest)

        return Output(self.head(pooled), attention, attribute)


class Blend(Network):
    """Its members train in turn, each on batches of its own, and their logits are added."""

    def __init__(
        self, settings: BlendSettings, tables: Sequence[WordTable], label_count: int
    ) -> None:
        super().__init__(settings, tables, label_count)
        self.input_dropout = Dropout(settings.input_dropout)
        self.members = [
            Member(settings, tables[0].width, label_count) for _ in range(settings.members)
        ]
        self._registered = nn.ModuleList(self.members)
        self._steps = 0
        self.wide: Wide | None = None

    def forward(self, ids: Tensor, lengths: Tensor) -> Output:
        mask = token_mask(ids)
        vectors = self.input_dropout(self.tables[0](ids))
        members = self.members
        if self.training:
            self._steps += 1
            members = [members[self._steps % len(members)]]
        outputs: list[Output] = [member(vectors, mask) for member in members]
        logits, terms = reduce(torch.add, [each.logits for each in outputs]), None
        if self.wide is not None:
            wide_logits, terms = self.wide(ids)
            logits = logits + wide_logits
        elif len(members) > 1:
            logits = logits / len(members)

        def attribute(direction: Tensor) -> Tensor:
            deep = reduce(torch.add, [each.attribute(direction) for each in outputs])
            return deep if terms is None else deep + attribute_terms(terms, direction)

        attention = reduce(torch.add, [each.weights for each in outputs])
        return Output(logits, as_weights(attention, mask), attribute)

    @torch.no_grad()
    def scale_members(self, share: float) -> None:
        """Beside the wide part, their sum is to be this share of their mean."""
        for member in self.members:
            for parameter in member.output.parameters():
                parameter.mul_(share / len(self.members))
