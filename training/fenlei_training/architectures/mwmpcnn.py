"""mwmpCNN: several window widths, each pooled by maximum and by mean."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from fenlei_training.architectures import layers
from fenlei_training.architectures.network import Network
from fenlei_training.settings import Settings
from fenlei_training.word_table import WordTable


class MwmpcnnSettings(Settings):
    widths: Annotated[list[PositiveInt], Field(min_length=1)] = [2, 3, 5, 7]
    filters: Annotated[int, Field(ge=2)] = 64


class Mwmpcnn(Network):
    settings_type = MwmpcnnSettings
    method = "pooling"

    def __init__(
        self, settings: MwmpcnnSettings, tables: Sequence[WordTable], label_count: int
    ) -> None:
        super().__init__(settings, tables, label_count)
        filters = settings.filters
        self.max_filters = filters // 2
        self.input_dropout = nn.Dropout(settings.input_dropout)
        self.convolutions = nn.ModuleList(
            layers.Convolution(width, tables[0].width, filters) for width in settings.widths
        )
        self.spread = layers.WindowSpread(settings.widths)
        self.head = nn.Sequential(
            nn.Linear(len(settings.widths) * filters, 4 * filters),
            nn.ReLU(),
            nn.Dropout(settings.hidden_dropout),
            nn.Linear(4 * filters, label_count),
        )

    def forward(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        mask = layers.token_mask(ids)
        sizes = lengths.float().unsqueeze(1)
        vectors = self.input_dropout(self.tables[0](ids))
        pooled, credit = [], []
        for convolution in self.convolutions:
            activations = convolution(vectors).relu() * mask  # [batch, length, filters]
            for_max = activations[:, :, : self.max_filters]
            for_mean = activations[:, :, self.max_filters :]
            maxima = for_max.amax(1)
            pooled += [maxima, for_mean.sum(1) / sizes]
            if not self.training:
                from_means = for_mean.sum(2, keepdim=True) / sizes.unsqueeze(2)
                credit.append(layers.credit_for_maxima(for_max, maxima) + from_means)
        token_credit = self.spread(torch.cat(credit, 2), mask) if credit else mask
        return self.head(torch.cat(pooled, 1)), layers.as_weights(token_credit, mask)
