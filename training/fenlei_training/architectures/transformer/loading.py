"""Copies a pretrained encoder's weights into fenlei's own transformer."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from fenlei.errors import SettingError, quoted
from fenlei_training.architectures.transformer.network import Embeddings, Layer, Transformer
from fenlei_training.embeddings.pretrained.encoder import Encoder
from fenlei_training.layers.rounding import round_rows


class _Layout(NamedTuple):
    """Where transformers keeps a model's parts, in the order that `Layer` takes them."""

    layers: str = "encoder.layer"
    linears: tuple[str, ...] = (
        *("attention.self.query", "attention.self.key", "attention.self.value"),
        *("attention.output.dense", "intermediate.dense", "output.dense"),
    )
    norms: tuple[str, ...] = ("attention.output.LayerNorm", "output.LayerNorm")
    first_position: int = 0


_ROBERTA = _Layout(first_position=2)
LAYOUTS = {
    "bert": _Layout(),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "camembert": _ROBERTA,
    "mpnet": _ROBERTA._replace(
        linears=(*(f"attention.attn.{each}" for each in "qkvo"), *_ROBERTA.linears[4:]),
        norms=("attention.LayerNorm", "output.LayerNorm"),
    ),
    "distilbert": _Layout(
        "transformer.layer",
        (*(f"attention.{each}_lin" for each in ("q", "k", "v", "out")), "ffn.lin1", "ffn.lin2"),
        ("sa_layer_norm", "output_layer_norm"),
    ),
}


@torch.no_grad()
def load_transformer(
    encoder: Encoder, rows: list[int], window: int, label_count: int, kind: type[Transformer]
) -> Transformer:
    """`rows` are the rows of the encoder's table that the vocabulary keeps."""
    model = encoder.model
    layout, source = LAYOUTS[model.config.model_type], model.embeddings
    first, last = encoder.tokenizer.encode("").ids
    table = source.word_embeddings.weight[[0, *rows, first, last]].cpu()
    table[0] = 0
    positions = source.position_embeddings.weight[layout.first_position :][: window + 2]
    if hasattr(source, "token_type_embeddings"):
        positions = positions + source.token_type_embeddings.weight[0]
    layers = [
        Layer(
            list(map(layer.get_submodule, layout.linears)),
            list(map(layer.get_submodule, layout.norms)),
            model.config.num_attention_heads,
        )
        for layer in model.get_submodule(layout.layers)
    ]
    embeddings = Embeddings(table, positions, source.LayerNorm, _relative_bias(model, positions))
    network = kind(embeddings, layers, label_count).to(model.device).eval()
    _check_copy(encoder, network, [first, *rows[:3], last])
    # The table is not trained, so rounding it to a byte now costs nothing later.
    embeddings.table.copy_(torch.from_numpy(round_rows(table.numpy())))
    return network


def _relative_bias(model: Any, positions: Tensor) -> Tensor | None:
    if model.config.model_type != "mpnet":
        return None
    bias: Tensor = model.encoder.compute_position_bias(positions[None])
    return bias


def _check_copy(encoder: Encoder, network: Transformer, ids: list[int]) -> None:
    """A known model type may still have an option that this copy lacks, such as its activation."""
    device = encoder.model.device
    expected = encoder.model(torch.tensor([ids], device=device)).last_hidden_state.mean(1)
    inputs = (torch.tensor(each, device=device) for each in ([[1, 2, 3]], [3]))
    if not torch.allclose(network.pool(*inputs), expected, atol=1e-2):
        raise SettingError(
            f"The encoder {quoted(encoder.files.name, 100)} has layers that fenlei cannot "
            "fine-tune. Give --pretrained a plain BERT or RoBERTa, or add --arch blend."
        )
