"""Trains SetFit with its default settings, for at most 500 steps.

Three changes cut its time on a CPU: it pads less, it uses bfloat16 where fenlei does, and the
optimizer skips the word vectors that no training text uses.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import torch

from fenlei_training.architectures.transformer.fine_tuning import fast_precision

_MOST_STEPS, _PAIRS_A_STEP = 500, 16
_TEXTS_PADDED_TOGETHER = 6


@contextmanager
def _only_used_words(body: Any, texts: list[str]) -> Iterator[None]:
    """The other rows would get no gradient, and SetFit has no weight decay."""
    encoder = body[0].auto_model
    whole = encoder.get_input_embeddings()
    used = body.tokenizer(texts, padding=True, return_tensors="pt")["input_ids"].unique()
    part = torch.nn.Embedding.from_pretrained(whole.weight[used].detach(), freeze=False)
    part.register_forward_pre_hook(lambda _, ids: torch.searchsorted(used, ids[0].contiguous()))
    encoder.set_input_embeddings(part)
    yield
    whole.weight.data[used] = part.weight.data
    encoder.set_input_embeddings(whole)


def _pad_less(body: Any) -> None:
    forward = body.forward

    def by_length(features: dict[str, Any], **options: Any) -> dict[str, torch.Tensor]:
        lengths = features["attention_mask"].sum(1)
        order, vectors = lengths.argsort(), []
        for rows in order.split(_TEXTS_PADDED_TOGETHER):
            longest = lengths[rows].max()
            own = {k: v[rows, :longest] if torch.is_tensor(v) else v for k, v in features.items()}
            with fast_precision(torch.device("cpu")):
                vectors.append(forward(own, **options)["sentence_embedding"].float())
        return {"sentence_embedding": torch.cat(vectors)[order.argsort()]}

    body.forward = by_length


def run_setfit(
    encoder: str, texts: list[str], labels: list[str], tests: list[str]
) -> tuple[list[str], float]:
    """Return the predictions for `tests`, and the CPU seconds of training."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    torch.set_num_threads(1)
    started = time.process_time()
    model = SetFitModel.from_pretrained(encoder, device="cpu")
    # One epoch has every pair of texts with different labels, and as many with the same label.
    pairs = sum(one != other for one in labels for other in labels)
    steps = _MOST_STEPS if pairs > _MOST_STEPS * _PAIRS_A_STEP else -1
    with TemporaryDirectory() as scratch, _only_used_words(model.model_body, texts):
        _pad_less(model.model_body)
        arguments = TrainingArguments(
            scratch, max_steps=steps, save_strategy="no", report_to="none"
        )
        Trainer(model, arguments, Dataset.from_dict({"text": texts, "label": labels})).train()
    seconds = time.process_time() - started
    return list(map(str, model.predict(tests))), seconds
