"""mwmpCNN: convolutions of several widths, with both max and mean pooling."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from fenlei_training.layers.attribution import (
    WindowSpread,
    gate,
    near_maximum,
    pull_back,
    share_of_maximum,
    share_out,
)
from fenlei_training.layers.convolution import Convolution
from fenlei_training.layers.dropout import Dropout
from fenlei_training.layers.masking import as_weights, token_mask
from fenlei_training.layers.network import Network, Output
from fenlei_training.layers.word_table import WordTable
from fenlei_training.settings import PLAIN, Settings, Widths


class MwmpcnnSettings(Settings):
    paper: ClassVar[dict[str, Any]] = PLAIN | {
        "vector_width": 100,
        "filters": 100,
        "missing_vectors": "zeros",
        "input_dropout": 0.5,
        "optimizer": "sgd",
        # The paper gives no learning rate.
        "learning_rate": 0.2,
        "vector_learning_rate": 0.2,
        "file_vector_learning_rate": 0.2,
    }

    pooling: Literal["both", "max"] = "both"
    widths: Widths = (2, 3, 5, 7)
    filters: Annotated[int, Field(ge=2)] = 32
    # Precomputed tables make wide vectors free to serve, while each filter adds work.
    vector_width: PositiveInt = 256


class Mwmpcnn(Network):
    method = "pooling"
    takes_max: Tensor

    def __init__(
        self, settings: MwmpcnnSettings, tables: Sequence[WordTable], label_count: int
    ) -> None:
        super().__init__(settings, tables, label_count)
        filters = settings.filters
        by_max = torch.arange(filters) < (filters if settings.pooling == "max" else filters // 2)
        self.register_buffer("takes_max", by_max.repeat(len(settings.widths)).float())
        self.input_dropout = Dropout(settings.input_dropout)
        self.convolution = Convolution(settings.widths, tables[0].width, filters)
        self.spread = WindowSpread(settings.widths, filters)
        self.head = nn.Sequential(
            nn.Linear(self.convolution.width, 4 * filters),
            nn.ReLU(),
            Dropout(settings.hidden_dropout),
            nn.Linear(4 * filters, label_count),
        )

    def forward(self, ids: Tensor, lengths: Tensor) -> Output:
        mask = token_mask(ids)
        vectors = self.input_dropout(self.tables[0](ids))
        activations = self.convolution.rectified(vectors, mask)  # [batch, length, filters]
        # Pooling every filter both ways costs less than copying the two halves apart.
        maxima, means = activations.amax(1), activations.sum(1) / lengths.float().unsqueeze(1)
        pooled = maxima * self.takes_max + means * (1 - self.takes_max)

        def attribute(direction: Tensor) -> Tensor:
            gradient = pull_back(self.head, pooled, direction)
            of_means = gradient * (1 - self.takes_max) / lengths.float()[:, None, None]
            highest = share_of_maximum(activations, maxima, gradient * self.takes_max)
            return self.convolution.attribute(vectors, highest + gate(activations) * of_means)

        attribution = mask
        if not self.training:
            claims = near_maximum(activations, maxima * self.takes_max)
            attribution = self.spread(share_out(pooled, claims), mask)
        return Output(self.head(pooled), as_weights(attribution, mask), attribute)
