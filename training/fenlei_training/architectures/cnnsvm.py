"""CNNSVM: a convolution under attention, whose softmax layer gives way to an SVM after training."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from fenlei_training.architectures.network import Network, WindowFunction
from fenlei_training.layers.attention import Attention
from fenlei_training.layers.convolution import Convolution
from fenlei_training.layers.credit import WindowSpread
from fenlei_training.layers.dropout import Dropout
from fenlei_training.layers.masking import as_weights, token_mask
from fenlei_training.settings import PLAIN, Settings, VectorMethod
from fenlei_training.word_table import WordTable


class CnnsvmSettings(Settings):
    paper: ClassVar[dict[str, Any]] = PLAIN | {"vector_width": 64, "filters": 256, "window": 600}

    head: Literal["svm", "softmax", "naive-bayes"] = "svm"
    svm_c: PositiveFloat = 0.01
    width: PositiveInt = 5
    filters: PositiveInt = 128
    attention_width: PositiveInt = 32
    hidden_width: PositiveInt = 128
    remove_stop_words: bool = True
    vector_method: VectorMethod = "cbow"


class Cnnsvm(Network):
    def __init__(
        self, settings: CnnsvmSettings, tables: Sequence[WordTable], label_count: int
    ) -> None:
        super().__init__(settings, tables, label_count)
        self.settings = settings
        self.input_dropout = Dropout(settings.input_dropout)
        self.convolution = Convolution([settings.width], tables[0].width, settings.filters)
        self.attention = Attention(settings.filters, settings.attention_width)
        self.spread = WindowSpread([2], 1)
        self.dense = nn.Linear(settings.filters, settings.hidden_width)
        self.dropout = Dropout(settings.hidden_dropout)
        self.head = nn.Linear(settings.hidden_width, label_count)

    def forward(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        mask = token_mask(ids)
        features, attention = self._features(ids, mask)
        credit = mask if self.training else self.spread(attention, mask)
        return self.head(self.dropout(features)), as_weights(credit, mask)

    def _features(self, ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        activations = self.convolution.rectified(self.input_dropout(self.tables[0](ids)), mask)
        following = torch.cat([activations[:, 1:], activations[:, :1] * 0], 1)
        # Each pair's maximum stands at its first position, and the second is masked out.
        halves = mask.cumsum(1) / 2
        starts = (halves > halves.floor()).float() * mask
        summary, attention = self.attention.pool(torch.maximum(activations, following), starts)
        return self.dense(summary).relu(), attention

    def finish(self, for_each_text: Callable[[WindowFunction], Tensor], labels: list[int]) -> None:
        """Both heads are linear in the features, so they fit where the softmax layer was."""
        from sklearn.naive_bayes import MultinomialNB
        from sklearn.svm import LinearSVC

        if self.settings.head == "softmax":
            return
        features = for_each_text(lambda ids, _: self._features(ids, token_mask(ids))[0]).numpy()
        if self.settings.head == "svm":
            svm = LinearSVC(C=self.settings.svm_c, dual=False).fit(features, labels)
            weights, bias = svm.coef_, svm.intercept_
            if len(bias) == 1:  # With two labels there is one margin, in favour of the second.
                weights, bias = np.vstack([-weights, weights]) / 2, np.hstack([-bias, bias]) / 2
        else:
            bayes = MultinomialNB().fit(features, labels)
            # Only differences between labels matter, and small numbers survive rounding.
            weights = bayes.feature_log_prob_ - bayes.feature_log_prob_.mean(axis=0)
            bias = bayes.class_log_prior_
        self.head.load_state_dict({"weight": torch.tensor(weights), "bias": torch.tensor(bias)})
