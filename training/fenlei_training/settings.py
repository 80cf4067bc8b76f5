"""The settings that architectures share. Each adds its own, and may change these defaults."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from fenlei.bundle import SegmenterName

Share = Annotated[float, Field(ge=0, lt=1)]
WindowSize = Annotated[int, Field(ge=8, le=4096)]
Widths = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
VectorMethod = Literal["skip-gram", "cbow", "random"]

LARGE_SET = 300_000  # tokens

# None of the papers has the default recipe's aids, so `--recipe paper` starts from this.
PLAIN: dict[str, Any] = {
    "min_chinese_count": 1,
    "vector_scale": "keep",
    "character_share": 0,
    "input_dropout": 0,
    "hidden_dropout": 0.5,
    "word_dropout": 0,
    "spelling_rate": 0,
    "label_smoothing": 0,
    "adversarial_step": 0,
    "average_weights": False,
    "follow_dev_shares": False,
    "learning_rate": 0.001,
    "vector_learning_rate": 0.001,
    "file_vector_learning_rate": 0.001,
    "batch_size": 64,
    "batch_tokens": 40_000,
}


class TextSettings(BaseModel):
    """What every architecture has. docs/settings.md explains each setting."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # What `--recipe paper` changes, if there is a paper.
    paper: ClassVar[dict[str, Any] | None] = None

    segmenter: SegmenterName = "rjieba"
    remove_stop_words: bool = False
    follow_dev_shares: bool = True


class Settings(TextSettings):
    """What every network on word vectors has."""

    paper: ClassVar[dict[str, Any] | None] = PLAIN

    # Text
    window: WindowSize = 256
    max_words: Annotated[int, Field(ge=10)] = 50_000
    min_chinese_count: PositiveInt = 3

    # Word vectors
    pretrained: Annotated[str, Field(min_length=1)] = "none"
    vector_method: VectorMethod = "skip-gram"
    vector_width: PositiveInt = 128
    vector_epochs: PositiveInt | None = None
    vector_scale: PositiveFloat | Literal["keep"] = 0.5
    missing_vectors: Literal["random", "zeros"] = "random"
    character_share: NonNegativeFloat = 0.5

    # Against overfitting
    input_dropout: Share = 0.5
    hidden_dropout: Share = 0.2
    word_dropout: Share = 0.1
    spelling_rate: Share = 0.3
    label_smoothing: Share = 0.1
    adversarial_step: NonNegativeFloat = 0.07
    l2: NonNegativeFloat = 0
    average_weights: bool = True

    # Optimisation
    optimizer: Literal["adam", "sgd", "adadelta"] = "adam"
    learning_rate: PositiveFloat = 0.001
    vector_learning_rate: PositiveFloat = 0.02
    file_vector_learning_rate: NonNegativeFloat = 0.005
    decay_rate: Annotated[float, Field(gt=0, le=1)] = 1
    decay_every: PositiveInt = 40
    decay_unit: Literal["steps", "epochs"] = "epochs"
    batch_size: PositiveInt | None = None
    batch_tokens: PositiveInt = 6144
    epochs: PositiveInt | None = None
    patience: PositiveInt = 4

    def for_size(self, tokens: int) -> dict[str, float]:
        """Defaults that depend on how much there is to train on."""
        return {"epochs": min(30, max(4, round(30 * (100_000 / tokens) ** 0.8)))}

    @property
    def piece_share(self) -> float:
        """How much of the vocabulary may be pieces, which spell unknown words that have letters."""
        return 0

    @property
    def table_count(self) -> int:
        """How many word tables the network reads."""
        return 1
