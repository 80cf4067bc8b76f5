"""Fills in the settings that are left to the training set's size."""

import math

from fenlei_training.settings import Settings

# In a long text an adversarial step lands on the few words that decide, and drowns them.
_LONGEST_MEAN_TO_PERTURB = 40
_SHORTEST_WINDOW = 32


def with_sizes(settings: Settings, texts: list[list[int]], is_multi: bool = False) -> Settings:
    """Larger sets take larger batches and fewer epochs. What the user chose stays."""
    tokens = sum(map(len, texts))
    sized = settings.for_size(tokens)
    sized["batch_size"] = min(256, max(16, round(0.7 * math.sqrt(len(texts)))))
    if tokens > _LONGEST_MEAN_TO_PERTURB * len(texts):
        sized["adversarial_step"] = 0.0
    if is_multi:
        sized["window"] = window_for_several_labels(settings.window, texts)
    chosen = settings.model_fields_set - {name for name, value in settings if value is None}
    return settings.model_copy(update={name: sized[name] for name in sized.keys() - chosen})


def window_for_several_labels(window: int, texts: list[list[int]]) -> int:
    """In a window much longer than the training texts, one paragraph's label would be drowned."""
    usual_length = sorted(map(len, texts))[len(texts) * 19 // 20]
    return min(window, max(_SHORTEST_WINDOW, usual_length))
