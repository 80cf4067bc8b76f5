"""An LSTM over tokens."""

from functools import reduce
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from fenlei_training.layers.masking import of_next, of_previous
from fenlei_training.layers.tracing import one_node


class Recurrence(nn.Module):
    """An LSTM that maps [batch, length, in] to [batch, length, directions * units].

    Its output at padding is undefined.
    """

    def __init__(self, inputs: int, units: int, directions: int = 2) -> None:
        super().__init__()
        self.width = directions * units
        self.cells = nn.ModuleList(
            nn.LSTM(inputs, units, batch_first=True) for _ in range(directions)
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Flatten the weights after a deep copy. Otherwise cuDNN repacks them on every call."""
        nn.Module.__setstate__(self, state)
        for cell in self.cells:
            cast(nn.LSTM, cell).flatten_parameters()

    def forward(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export():
            return one_node("Recurrence", self.width, vectors, lengths, *self.cells.parameters())
        forward: Tensor = self.cells[0](vectors)[0]
        if len(self.cells) == 1:
            return forward
        # Reversing each text in place is several times faster than a packed sequence.
        count, length, _ = vectors.shape
        positions = torch.arange(length, device=vectors.device)
        starts = torch.arange(count, device=vectors.device)[:, None] * length
        mirror = starts + (lengths[:, None] - 1 - positions) % length
        backward, _ = self.cells[1](functional.embedding(mirror, vectors.flatten(0, 1)))
        return torch.cat([forward, functional.embedding(mirror, backward.flatten(0, 1))], 2)

    def attribute(
        self, states: Tensor, mask: Tensor, gradient: Tensor, shares: Tensor | None
    ) -> Tensor:
        """Split `gradient` [batch, 1, width] · pooled states by token, as [batch, length, 1].

        Pooling weights the states by `shares` [batch, length, 1], or else takes the final ones. A
        token gets the change it makes in the state, times the weight of the states that follow.
        """
        units, parts = self.width // len(self.cells), []
        for backward in range(len(self.cells)):
            own = slice(backward * units, (backward + 1) * units)
            levels = states[:, :, own] @ gradient[:, :, own].transpose(1, 2) * mask
            before = of_next(levels) if backward else of_previous(levels)
            read = mask
            if shares is not None:
                read = shares.cumsum(1) if backward else 1 - shares.cumsum(1) + shares
            parts.append((levels - before) * read)
        return reduce(torch.add, parts)

    def final_states(self, states: Tensor, mask: Tensor, lengths: Tensor) -> Tensor:
        """Return each direction's state after the whole text, as [batch, directions * units]."""
        positions = mask.cumsum(1)
        is_last = (positions + 1 > lengths.float()[:, None, None]).float() * mask
        is_first = (2 - positions > 0).float() * mask
        units = self.width // len(self.cells)
        ends = [is_last, is_first][: len(self.cells)]
        finals = [
            (states[:, :, at * units : (at + 1) * units] * end).sum(1)
            for at, end in enumerate(ends)
        ]
        return torch.cat(finals, 1)
