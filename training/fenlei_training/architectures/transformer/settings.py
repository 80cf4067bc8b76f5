"""The settings of fine-tuning. docs/settings.md explains each one."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from fenlei_training.settings import Share, TextSettings

_USUAL_EPOCHS, _MOST_EPOCHS = 3, 8
# A small set is read more often, up to this many rows in all.
_FEWEST_ROWS_READ = 5000
# A set is read once, and then again while the first of these lasts; but never past the second.
_USUAL_TOKENS, _MOST_TOKENS = 450_000, 1_000_000


class FineTuning(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    window: Annotated[int, Field(ge=8, le=510)] = 256
    epochs: PositiveFloat | None = None
    batch_size: PositiveInt | None = None
    learning_rate: PositiveFloat | None = None
    frozen_share: Share = 0.34
    label_smoothing: Share = 0.05

    def token_budget(self, tokens: int, rows: int) -> float:
        """Return how many tokens to train on, for a set with this many in an epoch."""
        if self.epochs:
            return self.epochs * tokens
        epochs = min(_MOST_EPOCHS, max(_USUAL_EPOCHS, _FEWEST_ROWS_READ / rows))
        return min(epochs * tokens, max(_USUAL_TOKENS, tokens), _MOST_TOKENS)

    def rows_a_batch(self, rows: int) -> int:
        return self.batch_size or (32 if rows > 2000 else 16)


class TransformerSettings(TextSettings, FineTuning):
    pretrained: Annotated[str, Field(min_length=1)] = "auto"
    effort: Literal["normal", "best"] = "normal"
