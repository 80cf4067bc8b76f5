"""Additive attention over the positions of a text."""

from torch import Tensor, nn


class Attention(nn.Module):
    """α = softmax(u · tanh(W h + b)) over the positions of states [batch, length, in]."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(inputs, width)
        self.context = nn.Linear(width, 1, bias=False)

    def weigh(self, states: Tensor, mask: Tensor) -> Tensor:
        """Return the weights α as [batch, 1, length]."""
        scores: Tensor = self.context(self.project(states).tanh())
        # The logarithm of the mask is minus infinity at padding.
        return (scores + mask.log()).transpose(1, 2).softmax(2)

    def pool(self, states: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weighted sum Σ α h [batch, in] and the weights α [batch, length, 1]."""
        weights = self.weigh(states, mask)
        return (weights @ states).squeeze(1), weights.transpose(1, 2)
