"""An embedding table with two aids for training. It is exported as a plain table."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fenlei.inference.engine import Floats
from fenlei.tokenizer.vocabulary import PADDING_ID, UNKNOWN_ID

_MOST_CHARACTERS = 4


class WordTable(nn.Module):
    """Maps ids [batch, length] to vectors [batch, length, width]. Padding maps to zeros.

    In training, a Chinese word's vector includes a share of its characters' vectors, so that rare
    words learn from related ones. FGM adversarial training adds `perturbation` to the output.
    """

    characters: Tensor

    def __init__(
        self,
        vectors: Floats,
        spellings: dict[int, list[int]],
        character_share: float,
        from_file: bool = False,
    ) -> None:
        super().__init__()
        self.width = vectors.shape[1]
        self.from_file = from_file
        self.weight = nn.Parameter(torch.tensor(vectors))
        self.character_share = character_share if spellings else 0.0
        self.wants_gradient = False
        self.perturbation: Tensor | None = None
        self.last_output: Tensor | None = None
        characters = [[PADDING_ID] * _MOST_CHARACTERS for _ in vectors]
        for word, ids in spellings.items():
            known = [each for each in ids if each != UNKNOWN_ID][:_MOST_CHARACTERS]
            characters[word][: len(known)] = known
        self.register_buffer("characters", torch.tensor(characters), persistent=False)

    def forward(self, ids: Tensor) -> Tensor:
        if not self.training and not self.character_share:
            return functional.embedding(ids, self.weight)
        words, positions = ids.unique(return_inverse=True)
        vectors = functional.embedding(positions, self._compose(words))
        if self.training:
            self.last_output = vectors.requires_grad_() if self.wants_gradient else vectors
        return vectors if self.perturbation is None else vectors + self.perturbation

    def _compose(self, words: Tensor) -> Tensor:
        # Sparse gradients keep a step's cost independent of the vocabulary's size.
        vectors = functional.embedding(words, self.weight, PADDING_ID, sparse=True)
        if not self.character_share:
            return vectors
        parts = functional.embedding(self.characters[words], self.weight, PADDING_ID, sparse=True)
        return vectors + self.character_share * parts.sum(1)

    @torch.no_grad()
    def merge_characters(self) -> None:
        """Add the characters' share to each word's row permanently."""
        self.weight.copy_(self._compose(torch.arange(len(self.weight), device=self.weight.device)))
        self.character_share = 0.0
