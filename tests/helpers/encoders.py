"""A real BERT, with random weights and a small vocabulary, in a folder."""

import shutil
import string

import torch
import transformers
from tokenizers import BertWordPieceTokenizer

from tests.helpers.samples import DECIDING, FILLER

# Training never sees this word. The encoder reads it just as it reads "soup".
SYNONYM = "broth"


def write_encoder(folder, kind="Bert", layers=1):
    letters = [
        mark + each for each in string.ascii_lowercase + string.digits for mark in ("", "##")
    ]
    words = {word for own in (*DECIDING.values(), FILLER) for word in own[1] if word.isalpha()}
    pieces = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", SYNONYM, "not", *sorted(words), *letters, *"?,"]
    pieces += [*map(chr, range(0x4E00, 0xA000)), *"ирмптев"]
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": layers}
    sizes |= {"hidden_dim" if kind == "DistilBert" else "intermediate_size": 64}
    config = getattr(transformers, f"{kind}Config")(vocab_size=len(pieces), pad_token_id=1, **sizes)
    model = getattr(transformers, f"{kind}Model")(config)
    model.get_input_embeddings().weight.data *= 10  # Words must count for more than positions.
    table = model.get_input_embeddings().weight.data
    table[pieces.index(SYNONYM)] = table[pieces.index("soup")]
    model.save_pretrained(folder)
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    BertWordPieceTokenizer(vocabulary).save(str(folder / "tokenizer.json"))
    return folder


def cache_encoder(folder, name, home):
    """Put it where a download under that name would be, for `HF_HOME=home`. Gives its revision."""
    cached, revision = home / "hub" / f"models--{name.replace('/', '--')}", "a" * 40
    shutil.copytree(folder, cached / "snapshots" / revision)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(revision, "utf-8")
    return revision
