"""Fills in the settings that are left to the training set's size."""

import math

from fenlei_training.settings import Settings

# In a long text an adversarial step lands on the few words that decide, and drowns them.
_LONGEST_MEAN_TO_NUDGE = 40


def with_sizes(settings: Settings, texts: list[list[int]]) -> Settings:
    """Larger sets take larger batches and fewer epochs. What the user chose stays."""
    tokens = sum(map(len, texts))
    sized: dict[str, float] = {
        "batch_size": settings.batch_size or min(256, max(16, round(0.7 * math.sqrt(len(texts))))),
        "epochs": settings.epochs or min(30, max(4, round(30 * (100_000 / tokens) ** 0.8))),
    }
    is_long = tokens > _LONGEST_MEAN_TO_NUDGE * len(texts)
    if is_long and "adversarial_step" not in settings.model_fields_set:
        sized["adversarial_step"] = 0.0
    return settings.model_copy(update=sized)
