"""The wide part as a torch layer made of table lookups."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fenlei_training.architectures.blend.wide.features import Features, Ints
from fenlei_training.architectures.blend.wide.linear import Linear
from fenlei_training.layers.masking import of_next, of_previous, token_mask
from fenlei_training.layers.rounding import round_rows

# Pairs are kept in a hash table. With this many slots each, collisions drop about one in nine.
_SLOTS_A_PAIR = 4
# It exceeds the number of pairs, so one integer can hold a pair's first id and its row.
_HASH_FACTOR = 1_000_003
_MOST_PAIR_WEIGHTS = 2_000_000


class Terms(NamedTuple):
    """What each token adds to each label's logit [batch, length, labels], times `norm`."""

    own: Tensor
    with_next: Tensor
    following: Tensor  # The next token's id [batch, length]
    norm: Tensor  # [batch, 1]


class Wide(nn.Module):
    ids: Tensor
    pairs: Tensor
    bias: Tensor
    energies: Tensor
    heads: Tensor
    tails: Tensor
    slots: Tensor

    def __init__(self, features: Features, linear: Linear, most_pairs: int) -> None:
        super().__init__()
        size = len(features.heads)
        most_pairs = min(most_pairs, _MOST_PAIR_WEIGHTS // len(linear.bias))
        # Keep the pairs that matter most. One that was seen once is unlikely to occur again.
        worth = np.abs(linear.pairs).max(1) * features.pair_uses
        kept = (-worth).argsort(kind="stable")[: min(most_pairs, np.count_nonzero(worth))]
        tails, heads = np.divmod(features.pair_keys[kept], size)
        # With more slots than ids, a slot and the pair's first id determine its second id.
        slot_count = max(size, _SLOTS_A_PAIR * len(kept)) | 1
        taken, winners = np.unique((tails * _HASH_FACTOR + heads) % slot_count, return_index=True)
        slots: Ints = np.zeros(slot_count, np.int64)
        slots[taken] = tails[winners] * _HASH_FACTOR + 1 + np.arange(len(taken))
        tables = {
            "ids": round_rows(linear.ids * (np.arange(size) > 0)[:, None]),
            "pairs": round_rows(np.pad(linear.pairs[kept[winners]], [(1, 1), (0, 0)])),
            "bias": linear.bias,
            # Dividing by 100 keeps these within the range of float16.
            "energies": (features.energies / 100).astype(np.float32),
            "heads": features.heads,
            "tails": features.tails * _HASH_FACTOR,
            "slots": slots,
        }
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(table))

    def forward(self, ids: Tensor) -> tuple[Tensor, Terms]:
        following = of_next(ids)
        tails = self.tails[ids]
        slots = self.slots[(tails + self.heads[following]) % len(self.slots)]
        # An empty slot, or another pair's, gives the first or the last row, which are zeros.
        rows = (slots - tails).clamp(0, len(self.pairs) - 1)
        terms = Terms(
            functional.embedding(ids, self.ids),
            functional.embedding(rows, self.pairs),
            following,
            (100 * self.energies)[ids].sum(1, keepdim=True).sqrt(),
        )
        return (terms.own + terms.with_next).sum(1) / terms.norm + self.bias, terms


def attribute_terms(terms: Terms, direction: Tensor) -> Tensor:
    """Return each token's attribution [batch, length, 1]. A pair's term is split in half."""
    toward = (direction / terms.norm).unsqueeze(2)
    of_pairs = terms.with_next @ toward
    passed_on = of_pairs * token_mask(terms.following) / 2
    return terms.own @ toward + of_pairs - passed_on + of_previous(passed_on)
