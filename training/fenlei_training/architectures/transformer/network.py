"""A BERT-like encoder that spends no work on padding, except in attention."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from fenlei_training.layers.dense import Dense
from fenlei_training.layers.masking import as_weights, token_mask
from fenlei_training.layers.network import Network, Output
from fenlei_training.layers.tracing import one_node

_TOKEN_STEP = 64


class Packing(NamedTuple):
    """Linear layers see all tokens end to end. Attention sees a padded row for each text.

    So every step is the same, bit for bit, whatever else is in the batch. Int8 needs that,
    because rounding would turn the smallest difference into a whole step.
    """

    to_rows: Tensor  # [batch, length]: each place's token
    to_tokens: Tensor  # [tokens]: each token's place
    bias: Tensor  # [batch, 1 or heads, 1 or length, length]: added to the attention scores
    mask: Tensor  # [batch, length, 1]

    def rows(self, packed: Tensor) -> Tensor:
        """[tokens, width] to [batch, length, width]."""
        rows: Tensor = functional.embedding(self.to_rows, packed)
        return rows

    def heads(self, packed: Tensor, count: int, width: int, parts: int = 1) -> Sequence[Tensor]:
        """[tokens, parts * count * width] to that many of [batch, count, length, width]."""
        if torch.onnx.is_in_onnx_export():  # One look-up each, by indices that all layers share.
            table, starts = packed.reshape(-1, width), self.to_rows.unsqueeze(1) * (parts * count)
            heads = (torch.arange(at * count, (at + 1) * count).view(-1, 1) for at in range(parts))
            return [table[starts + each] for each in heads]
        rows = torch.unflatten(self.rows(packed), 2, (parts * count, width))
        return rows.transpose(1, 2).chunk(parts, 1)

    def mean(self, packed: Tensor) -> Tensor:
        """[tokens, width] to [batch, width]."""
        return (self.rows(packed) * self.mask).sum(1) / self.mask.sum(1)

    def pack(self, heads: Tensor, count: int, width: int) -> Tensor:
        """[batch, count, length, width] to [tokens, count * width]."""
        if torch.onnx.is_in_onnx_export():
            ones = self.to_rows.unsqueeze(1) * 0 + torch.ones(count, 1, dtype=torch.long)
            places = (ones.reshape(-1).cumsum(0) - 1).view_as(ones).transpose(1, 2)
            own = places.reshape(-1, count).index_select(0, self.to_tokens)
            return heads.reshape(-1, width)[own].reshape(-1, count * width)
        return heads.transpose(1, 2).reshape(-1, count * width).index_select(0, self.to_tokens)


class LayerOutput(NamedTuple):
    states: Tensor  # [tokens, width]
    attention: Tensor  # [batch, heads, length, length]
    # Takes a gradient at `states` back to the layer's input. Attention, the norms' deviations and
    # GELU's slope count as constants (Ali et al., 2022), since the true gradient explains poorly.
    pull_back: Callable[[Tensor], Tensor]


class Layer(nn.Module):
    def __init__(self, linears: list[nn.Linear], norms: list[nn.LayerNorm], heads: int) -> None:
        """`linears` are the query, key, value, output, and the two of the feed-forward block."""
        super().__init__()
        joined = (
            torch.cat([getattr(each, name) for each in linears[:3]]) for name in ("weight", "bias")
        )
        self.project = Dense(*joined)
        self.merge, self.widen, self.narrow = (Dense(e.weight, e.bias) for e in linears[3:])
        self.attention_norm, self.output_norm = norms
        self.heads, self.width = heads, self.merge.out_features

    def forward(self, states: Tensor, packing: Packing) -> LayerOutput:
        part = self.width // self.heads
        queries, keys, values = packing.heads(self.project(states).float(), self.heads, part, 3)
        with torch.autocast(states.device.type, enabled=False):
            attention = (queries @ keys.transpose(2, 3) * part**-0.5 + packing.bias).softmax(3)
            context = attention @ values
        mixed = states + self.merge(packing.pack(context, self.heads, part))
        attended = self.attention_norm(mixed)
        widened = self.widen(attended)
        fed = attended + self.narrow(_gelu(widened))

        def pull_back(gradient: Tensor) -> Tensor:
            gradient = _through_norm(gradient, self.output_norm, fed)
            slope = (1 + (widened * 0.5**0.5).erf()) / 2  # GELU's output over its input
            gradient = gradient + self.widen.pull_back(self.narrow.pull_back(gradient) * slope)
            gradient = _through_norm(gradient, self.attention_norm, mixed)
            (of_context,) = packing.heads(self.merge.pull_back(gradient), self.heads, part)
            of_values = attention.transpose(2, 3) @ (of_context * packing.mask.unsqueeze(1))
            packed = packing.pack(of_values, self.heads, part)
            return gradient + self.project.pull_back(packed, slice(2 * self.width, None))

        return LayerOutput(self.output_norm(fed), attention, pull_back)


def _gelu(values: Tensor) -> Tensor:
    if torch.onnx.is_in_onnx_export():
        return one_node("Gelu", values.shape[-1], values)
    return functional.gelu(values)


def _through_norm(gradient: Tensor, norm: nn.LayerNorm, inputs: Tensor) -> Tensor:
    centred, scaled = inputs - inputs.mean(1, keepdim=True), gradient * norm.weight
    deviation = ((centred * centred).mean(1, keepdim=True) + norm.eps).sqrt()
    return (scaled - scaled.mean(1, keepdim=True)) / deviation


class Embeddings(nn.Module):
    """The table's last two rows begin and end a text. These tables are never trained."""

    table: Tensor
    positions: Tensor
    relative_bias: Tensor | None

    def __init__(
        self, table: Tensor, positions: Tensor, norm: nn.LayerNorm, relative_bias: Tensor | None
    ) -> None:
        super().__init__()
        self.register_buffer("table", table)
        self.register_buffer("positions", positions.clone())
        self.register_buffer("relative_bias", relative_bias)
        self.norm = norm
        self._first, self._last = len(table) - 2, len(table) - 1

    def forward(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Packing]:
        edge = ids[:, :1] * 0
        ids = torch.cat([edge + self._first, ids, edge], 1)
        places = (ids * 0 + 1).cumsum(1) - 1
        ids = ids + (places == lengths.long().unsqueeze(1) + 1).long() * self._last
        is_token, mask = ids > 0, token_mask(ids)
        bias = ((mask - 1) * 1e9).transpose(1, 2).unsqueeze(1)
        if self.relative_bias is not None:
            bias = bias + self.relative_bias.index_select(2, places[0]).index_select(3, places[0])
        to_rows = (is_token.long().reshape(-1).cumsum(0) - 1).view_as(ids)
        to_tokens = is_token.reshape(-1).nonzero().squeeze(1)
        if not torch.onnx.is_in_onnx_export():
            # torch's CPU kernels keep a plan for every size that they meet, which fills memory.
            to_tokens = functional.pad(to_tokens, (0, -len(to_tokens) % _TOKEN_STEP))
        words, positions = (
            functional.embedding(at.reshape(-1).index_select(0, to_tokens), table)
            for at, table in ((ids, self.table), (places, self.positions))
        )
        return self.norm(words + positions), Packing(to_rows, to_tokens, bias, mask)


class Transformer(Network):
    centre: Tensor

    def __init__(self, embeddings: Embeddings, layers: list[Layer], label_count: int) -> None:
        super().__init__(None, [], label_count)
        self.embeddings = embeddings
        self.layers = nn.ModuleList(layers)
        self.head = nn.Linear(layers[0].width, label_count)
        # The texts' usual mean state. Without it, the head's weights would mostly move its bias.
        self.register_buffer("centre", torch.zeros(layers[0].width))

    def pool(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """Return each text's mean state, as [batch, width]."""
        states, packing = self.embeddings(ids, lengths)
        for layer in self.layers:
            states = layer(states, packing).states
        mean: Tensor = packing.mean(states)
        return mean

    def decide(self, pooled: Tensor) -> tuple[Tensor, Tensor | float]:
        """Return the logits, and the factor that their gradient has beside the head's weights."""
        return self.head(pooled - self.centre), 1.0

    def quantize(self) -> None:
        for layer in self.modules():
            if isinstance(layer, Dense):
                layer.quantize()

    def forward(self, ids: Tensor, lengths: Tensor) -> Output:
        embedded, packing = self.embeddings(ids, lengths)
        outputs: list[LayerOutput] = []
        for layer in self.layers:
            outputs.append(layer(outputs[-1].states if outputs else embedded, packing))
        with torch.autocast(ids.device.type, enabled=False):
            logits, slope = self.decide(packing.mean(outputs[-1].states))
        # What each subword receives in the last layer, from all heads and positions.
        received = (outputs[-1].attention.mean(1) * packing.mask).sum(1).unsqueeze(2)

        def attribute(direction: Tensor) -> Tensor:
            of_mean = (direction @ self.head.weight * slope / packing.mask.sum(1)).unsqueeze(1)
            gradient = (of_mean * packing.mask).flatten(0, 1).index_select(0, packing.to_tokens)
            for output in reversed(outputs):
                gradient = output.pull_back(gradient)
            parts = (gradient * embedded).sum(1, keepdim=True)
            rows: Tensor = packing.rows(parts)[:, 1:-1]
            return rows

        return Output(logits, as_weights(received[:, 1:-1], token_mask(ids)), attribute)
