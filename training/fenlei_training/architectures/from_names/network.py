"""A sentence encoder that is not fine-tuned, under a linear layer that doubts unfamiliar texts."""

import torch
from torch import Tensor, nn

from fenlei_training.architectures.from_names.adapting import Head, unit_length
from fenlei_training.architectures.transformer.network import Embeddings, Layer, Transformer

# The logits grow by this share for each standard deviation of nearness, up to a limit.
_GROWTH, _MOST_GROWTH = 0.3, 0.6
# A few texts could all be equally near by chance.
_LEAST_DEVIATION = 0.08


class SentenceClassifier(Transformer):
    """A text that is far from every label gets smaller logits, and so a lower score."""

    def __init__(self, embeddings: Embeddings, layers: list[Layer], label_count: int) -> None:
        super().__init__(embeddings, layers, label_count)
        # Its largest output is the logarithm of the factor on the logits.
        self.nearness = nn.Linear(layers[0].width, label_count)

    def decide(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        length = (pooled * pooled).sum(1, keepdim=True).sqrt()
        unit = pooled / length
        factor = self.nearness(unit).amax(1, keepdim=True).clamp(max=_MOST_GROWTH).exp()
        return self.head(unit - self.centre) * factor, factor / length

    @torch.no_grad()
    def set_head(self, head: Head, centre: Tensor, vectors: Tensor) -> None:
        """The `vectors` show how near to a label texts usually are."""
        prototypes = torch.from_numpy(unit_length(head.means + centre.numpy()))
        nearest = (vectors @ prototypes.T).amax(1)
        rate = _GROWTH / nearest.std().clamp(_LEAST_DEVIATION)
        self.nearness.weight.copy_(prototypes * rate)
        self.nearness.bias.fill_(-nearest.mean() * rate)
        self.centre.copy_(centre)
        self.head.weight.copy_(torch.from_numpy(head.weights.T))
        self.head.bias.copy_(torch.from_numpy(head.bias - head.bias.mean()))
