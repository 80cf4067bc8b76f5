"""What is exported: a network with its calibration, and the label that it explains."""

import torch
from torch import Tensor, nn

from fenlei_training.fitting.calibration import Calibration
from fenlei_training.layers.masking import masked_softmax, token_mask
from fenlei_training.layers.network import Network

OUTPUTS = ["logits", "weights", "contributions", "matrix"]


class Explained(nn.Module):
    def __init__(self, network: Network, calibration: Calibration, is_multi: bool = False) -> None:
        super().__init__()
        self.network = network
        self._calibration = calibration
        self._is_multi = is_multi

    def forward(self, ids: Tensor, lengths: Tensor, explain: Tensor) -> tuple[Tensor, ...]:
        """`explain` [batch] is a label's position, or -1 for the best. See `OUTPUTS`."""
        output = self.network(ids, lengths)
        logits = self._calibration.apply(output.logits)
        positions = torch.tensor([list(range(logits.shape[1]))])
        label = torch.where(explain < 0, logits.argmax(1), explain)
        chosen = (positions == label.unsqueeze(1)).float()
        # The gradient of the label's log-odds: toward it, and away from each rival by its score.
        rivals = 0 if self._is_multi else masked_softmax(logits, 1 - chosen, 1)
        direction = (chosen - rivals) * self._calibration.scale
        contributions = (output.attribute(direction) * token_mask(ids)).squeeze(2)
        matrix = [] if output.matrix is None else [output.matrix]
        return logits, output.weights, contributions, *matrix
