"""Additive attention over the positions of a text."""

from torch import Tensor, nn

from fenlei_training.layers.masking import masked_softmax


class Attention(nn.Module):
    """α = softmax(u · tanh(W h + b)) over the positions of states [batch, length, in]."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(inputs, width)
        self.context = nn.Linear(width, 1, bias=False)

    def score(self, states: Tensor) -> Tensor:
        scores: Tensor = self.context(self.project(states).tanh())
        return scores

    def pool(self, states: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weighted sum Σ α h [batch, in] and the weights α [batch, length, 1]."""
        weights = masked_softmax(self.score(states).squeeze(2), mask.squeeze(2), 1)
        return (weights.unsqueeze(1) @ states).squeeze(1), weights.unsqueeze(2)
