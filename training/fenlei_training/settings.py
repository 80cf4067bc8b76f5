"""The settings that every architecture has. Each adds its own, and may change these defaults."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

Share = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # Text
    window: Annotated[int, Field(ge=8, le=4096)] = 256
    max_words: Annotated[int, Field(ge=10)] = 50_000
    min_chinese_count: PositiveInt = 3

    # Word vectors
    vector_width: PositiveInt = 64
    vector_scale: PositiveFloat = 0.5
    character_share: NonNegativeFloat = 0.5

    # Noise against overfitting
    input_dropout: Share = 0.5
    hidden_dropout: Share = 0.2
    word_dropout: Share = 0.1
    spelling_rate: Share = 0.3
    label_smoothing: Share = 0.1
    adversarial_step: NonNegativeFloat = 0.07

    # Optimisation
    learning_rate: PositiveFloat = 0.001
    vector_learning_rate: PositiveFloat = 0.02
    batch_size: PositiveInt | None = None
    batch_tokens: PositiveInt = 6144
    epochs: PositiveInt | None = None
    patience: PositiveInt = 4
