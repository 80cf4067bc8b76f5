"""CNNSVM: a convolution with attention pooling. After training, an SVM replaces its softmax."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC
from torch import Tensor, nn

from fenlei_training.architectures.blend.wide.features import Ints
from fenlei_training.architectures.blend.wide.linear import Fit, fit_for_task, one_row_a_label
from fenlei_training.data.tasks import Positions, Task
from fenlei_training.layers.attention import Attention
from fenlei_training.layers.attribution import WindowSpread, gate, pull_back
from fenlei_training.layers.convolution import Convolution
from fenlei_training.layers.dropout import Dropout
from fenlei_training.layers.masking import as_weights, of_next, of_previous, token_mask
from fenlei_training.layers.network import Network, Output, WindowFunction
from fenlei_training.layers.word_table import WordTable
from fenlei_training.settings import PLAIN, Settings, VectorMethod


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
        self.dense = nn.Sequential(nn.Linear(settings.filters, settings.hidden_width), nn.ReLU())
        self.dropout = Dropout(settings.hidden_dropout)
        self.head = nn.Linear(settings.hidden_width, label_count)

    def forward(self, ids: Tensor, lengths: Tensor) -> Output:
        mask = token_mask(ids)
        vectors = self.input_dropout(self.tables[0](ids))
        activations = self.convolution.rectified(vectors, mask)
        summary, attention = self._pool(activations, mask)

        def attribute(direction: Tensor) -> Tensor:
            gradient = pull_back(self.dense, summary, direction @ self.head.weight)
            # A pair's attention goes to the larger activation, or to both if they nearly tie.
            lead = (activations - of_next(activations)) / (
                activations + of_next(activations) + 0.02
            )
            to_first = attention * (1 + (10 * lead).tanh()) / 2
            shares = to_first + of_previous(attention - to_first)
            return self.convolution.attribute(vectors, shares * gate(activations) * gradient)

        attribution = mask if self.training else self.spread(attention, mask)
        logits = self.head(self.dropout(self.dense(summary)))
        return Output(logits, as_weights(attribution, mask), attribute)

    def _pool(self, activations: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        # Max-pool each pair of positions into the first, and mask out the second.
        starts = mask.cumsum(1).fmod(2) * mask
        return self.attention.pool(torch.maximum(activations, of_next(activations)), starts)

    def _features(self, ids: Tensor, lengths: Tensor) -> Tensor:
        mask = token_mask(ids)
        summary, _ = self._pool(self.convolution.rectified(self.tables[0](ids), mask), mask)
        features: Tensor = self.dense(summary)
        return features

    def finish(
        self, for_each_text: Callable[[WindowFunction], Tensor], labels: list[Positions], task: Task
    ) -> None:
        """Fit the SVM or naive Bayes. Both are linear, so their weights replace the last layer."""
        if self.settings.head == "softmax":
            return
        features = for_each_text(self._features).numpy()

        def fit(classes: Ints, weights: Any) -> Fit:
            if self.settings.head == "svm":
                svm = LinearSVC(C=self.settings.svm_c, dual=False)
                return one_row_a_label(svm.fit(features, classes, weights))
            bayes = MultinomialNB().fit(features, classes, weights)
            # Only differences between labels matter, and small numbers survive rounding.
            odds = bayes.feature_log_prob_ - bayes.feature_log_prob_.mean(axis=0)
            return odds.T, bayes.class_log_prior_

        weights, bias = fit_for_task(fit, task, labels, features.shape[1])
        self.head.load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.tensor(bias)})
