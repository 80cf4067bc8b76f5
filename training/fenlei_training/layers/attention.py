"""Attention over positions."""

from torch import Tensor, nn

from fenlei_training.layers.masking import masked_softmax


class Attention(nn.Module):
    """α = softmax(u · tanh(W h + b)) over positions: [batch, length, in] to [batch, length, 1]."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(inputs, width)
        self.context = nn.Linear(width, 1, bias=False)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        scores = self.context(self.project(states).tanh()).squeeze(2)
        return masked_softmax(scores, mask.squeeze(2), 1).unsqueeze(2)
