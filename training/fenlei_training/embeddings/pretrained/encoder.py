"""Runs a pretrained encoder."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from fenlei.errors import SettingError, quoted
from fenlei.inference.engine import Floats, pad_windows
from fenlei.progress import track
from fenlei.tokenizer.vocabulary import is_chinese
from fenlei_training.data.batches import plan_batches
from fenlei_training.embeddings.pretrained.fetching import EncoderFiles

_MOST_PIECES = 128
_BATCH_PIECES = 2048


class Encoder:
    """Nothing is loaded until it is needed."""

    def __init__(self, files: EncoderFiles, device: torch.device) -> None:
        self.files = files
        self._device = device

    @cached_property
    def tokenizer(self) -> Any:
        from tokenizers import BertWordPieceTokenizer, Tokenizer

        whole, words = self.files.folder / "tokenizer.json", self.files.folder / "vocab.txt"
        with self._loading():
            if whole.is_file():
                tokenizer = Tokenizer.from_file(str(whole))
            else:
                tokenizer = Tokenizer.from_str(BertWordPieceTokenizer(str(words)).to_str())
        tokenizer.no_padding()
        tokenizer.enable_truncation(_MOST_PIECES)
        return tokenizer

    @cached_property
    def model(self) -> Any:
        import transformers

        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        with self._loading():
            model = transformers.AutoModel.from_pretrained(
                self.files.folder, use_safetensors=True, trust_remote_code=False, dtype="float32"
            )
        return model.to(self._device).eval()

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The readers' errors share no narrower base.
            raise SettingError(
                f"The encoder {quoted(self.files.name, 100)} cannot be loaded: "
                f"{quoted(error, 200)}. Copy it again, or give --pretrained another."
            ) from error

    @cached_property
    def word_prefix(self) -> str:
        """A space for byte-level BPE, as in RoBERTa, which reads `hotel` alone as `hot` + `el`."""
        pieces = self.tokenizer.encode(" the", add_special_tokens=False).tokens
        return " " if "".join(pieces).startswith("Ġ") else ""

    def _tokenize(self, texts: Sequence[str], add_special_tokens: bool) -> list[list[int]]:
        """As in the middle of a sentence, where a Chinese word has no space before it."""
        prefix = self.word_prefix
        spaced = [prefix + each if each and not is_chinese(each[0]) else each for each in texts]
        encoded = self.tokenizer.encode_batch_fast(spaced, add_special_tokens=add_special_tokens)
        return [each.ids for each in encoded]

    def public_words(self) -> set[str]:
        """The entries of its vocabulary that are made of letters, in any script."""
        bare = (each.lstrip("▁Ġ").lower() for each in self.tokenizer.get_vocab())
        return set(filter(str.isalpha, bare))

    def whole_words(self) -> list[str]:
        """The words that it reads as one piece, roughly the most frequent first."""
        pieces = self.tokenizer.get_vocab()
        bare = (each.lstrip("▁Ġ") for each in sorted(pieces, key=pieces.get))
        words = list(dict.fromkeys(w for w in bare if w.isascii() and w.isalpha() and w.islower()))
        encoded = self._tokenize(words, add_special_tokens=False)
        return [word for word, ids in zip(words, encoded, strict=True) if len(ids) == 1]

    @torch.inference_mode()
    def encode(self, texts: Sequence[str]) -> Floats:
        """For each text, the mean of the last layer's states, at unit length."""
        pieces = self._tokenize(texts, add_special_tokens=True)
        vectors = np.empty((len(texts), self.model.config.hidden_size), np.float32)
        plan = plan_batches(pieces, _BATCH_PIECES, _BATCH_PIECES, random.Random(0), mixing=0)
        for rows in track(plan, "Encoding"):
            padded = pad_windows([pieces[row] for row in rows])
            ids, lengths = (torch.from_numpy(each).to(self._device) for each in padded)
            mask = torch.arange(ids.shape[1], device=self._device) < lengths[:, None]
            states = self.model(input_ids=ids, attention_mask=mask.long()).last_hidden_state
            summed = (states * mask[..., None]).sum(1)
            vectors[rows] = functional.normalize(summed).cpu().numpy()
        return vectors

    def embed(self, words: Sequence[str]) -> Floats:
        """For each word, the mean of its pieces' input vectors, at unit length."""
        table = self.model.get_input_embeddings().weight.detach().cpu()
        encoded = self._tokenize(words, add_special_tokens=False)
        starts = torch.tensor([0, *accumulate(map(len, encoded))][:-1])
        ids = torch.tensor([piece for each in encoded for piece in each])
        return functional.normalize(functional.embedding_bag(ids, table, starts)).numpy()
