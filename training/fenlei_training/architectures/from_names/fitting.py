"""Encodes the names and the texts, fits the linear layer, and cross-validates it."""

import logging
import math
import random
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fenlei.errors import SettingError
from fenlei.inference.engine import Floats
from fenlei.progress import track
from fenlei.tokenizer.fingerprints import fingerprint
from fenlei_training.architectures.from_names.adapting import Adapter, unit_length
from fenlei_training.architectures.from_names.network import SentenceClassifier
from fenlei_training.architectures.from_names.prompts import make_prompts
from fenlei_training.architectures.transformer.fine_tuning import fast_precision
from fenlei_training.architectures.transformer.fitting import (
    check_layout,
    find_encoder,
    prepare_transformer,
)
from fenlei_training.architectures.transformer.settings import TransformerSettings
from fenlei_training.data.perturbing import Words
from fenlei_training.data.splitting import FEWEST_CROSS_VALIDATED, deal_folds
from fenlei_training.embeddings.pretrained.defaults import default_for_sentences
from fenlei_training.fitting.calibration import Calibration, Calibrator
from fenlei_training.fitting.job import Fitted, Job
from fenlei_training.fitting.predicting import for_each_text

logger = logging.getLogger(__name__)

_MOST_POOL_TOKENS = 400_000
_TEXTS_A_STEP = 1024
_FOLDS = 5
# What calibration usually chooses, and how many labelled rows that guess is worth.
USUAL_SCALE, _USUAL_SCALE_ROWS = 0.36, 60


def fit_from_names(job: Job[Any]) -> Fitted:
    """The dataset's training rows are the names, and its validation rows are the labelled ones."""
    dataset, fitted = job.dataset, prepare_encoder(job)
    network, labelled = fitted.network, dataset.validation
    assert isinstance(network, SentenceClassifier)
    pool = _limit_pool(dataset.unlabelled, fitted)
    logger.info(f"Encoding {len(pool):,} unlabelled texts and {len(labelled):,} labelled ones")
    texts = [row.words for row in labelled] + pool
    names, of_prompts = encode_names(fitted)
    vectors = encode_texts(texts, fitted) if texts else of_prompts[:0]
    adapter = Adapter(vectors.numpy(), names)
    labels = np.array([own for (own,) in dataset.label_positions(labelled)], np.intp)
    usual = torch.cat([vectors, of_prompts]) if len(vectors) < len(of_prompts) else vectors

    def fit(rows: np.ndarray) -> None:
        network.set_head(adapter.fit(rows, labels[rows]), torch.from_numpy(adapter.centre), usual)

    fitted.calibration = Calibration(USUAL_SCALE)
    if len(labelled) >= FEWEST_CROSS_VALIDATED:
        folds = np.array(deal_folds((row.words for row in labelled), labels, _FOLDS))
        logits = torch.empty(len(labelled), len(dataset.labels))
        for fold in track(range(_FOLDS), "Cross-validating"):
            fit(np.flatnonzero(folds != fold))
            held = torch.from_numpy(np.flatnonzero(folds == fold))
            logits[held] = network.decide(vectors[held].to(job.device))[0].detach().cpu()
        _calibrate(fitted, logits)
    fit(np.arange(len(labelled)))
    fitted.trained_on_validation = fitted.is_cross_validated = True
    fitted.notes |= {"rows": len(labelled), "unlabelled_rows": len(pool)}
    return fitted


def prepare_encoder(job: Job[Any]) -> Fitted:
    dataset, given, resources = job.dataset, job.settings, job.resources
    is_without_encoder = given.effort == "fast" or given.pretrained == "none"
    if is_without_encoder or resources.teacher or resources.vectors or resources.corpus:
        raise SettingError(
            "With this few labelled rows, the model is the encoder itself. Leave out --effort "
            "fast, --pretrained none, --teacher, --vectors and --corpus."
        )
    texts = dataset.source.texts + dataset.source.unlabelled
    name = default_for_sentences(texts, [row.text for row in dataset.train])
    files = find_encoder(name if given.pretrained == "auto" else given.pretrained, "normal", texts)
    check_layout(files)
    shared = given.model_dump(include={"segmenter", "remove_stop_words"})
    job = replace(job, architecture="transformer", settings=TransformerSettings(**shared))
    fitted = prepare_transformer(job, files, SentenceClassifier)
    assert isinstance(fitted.network, SentenceClassifier)
    fitted.network.quantize()
    return fitted


def _limit_pool(texts: list[Words], fitted: Fitted) -> list[Words]:
    """Take a random part of a large pool, chosen the same way in whatever order it was saved."""
    texts = sorted(texts, key=fingerprint)
    random.Random(fitted.job.seed).shuffle(texts)
    kept, left = [], _MOST_POOL_TOKENS
    for words in texts:
        ids = fitted.vocabulary.look_up(words[: fitted.window])
        if (left := left - min(len(ids), fitted.window)) < 0:
            break
        kept += [words] * fitted.vocabulary.knows_any(ids)
    return kept


def encode_names(fitted: Fitted) -> tuple[Floats, Tensor]:
    """Return each label's unit vector, and the vectors of the prompts that it is the mean of."""
    dataset = fitted.job.dataset
    prompts = (each for row in dataset.train for each in make_prompts(row.text))
    vectors = encode_texts(list(map(dataset.tokenizer.words, prompts)), fitted)
    by_label = vectors.view(len(dataset.labels), -1, vectors.shape[1])
    return unit_length(by_label.mean(1).numpy()), vectors


def encode_texts(texts: list[Words], fitted: Fitted) -> Tensor:
    """Return each text's unit vector. Of a long text, the first window is read."""
    network, job, window, parts = fitted.network, fitted.job, fitted.window, []
    assert isinstance(network, SentenceClassifier)
    for start in track(range(0, len(texts), _TEXTS_A_STEP), "Encoding"):
        some = texts[start : start + _TEXTS_A_STEP]
        ids = [fitted.vocabulary.look_up(words)[:window] for words in some]
        with fast_precision(job.device):
            parts.append(for_each_text(ids, window, job.dataset.task, job.device, network.pool))
    return functional.normalize(torch.cat(parts))


def _calibrate(fitted: Fitted, logits: Tensor) -> None:
    dataset = fitted.job.dataset
    targets = dataset.task.targets(dataset.label_positions(dataset.validation))
    found = Calibrator(dataset.task, targets, torch.arange(len(logits))).calibrate(logits)
    share = len(logits) / (len(logits) + _USUAL_SCALE_ROWS)
    fitted.calibration = Calibration(math.pow(found.scale, share) * USUAL_SCALE ** (1 - share))
    fitted.validation_logits = fitted.calibration.apply(logits)
