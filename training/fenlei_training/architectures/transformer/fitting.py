"""Fits and exports the transformer."""

import json
from dataclasses import replace

import torch

from fenlei.errors import SettingError, quoted
from fenlei.tokenizer.subwords import SubwordVocabulary
from fenlei_training.architectures.transformer.fine_tuning import fast_precision, fine_tune
from fenlei_training.architectures.transformer.loading import LAYOUTS, load_transformer
from fenlei_training.architectures.transformer.network import Transformer
from fenlei_training.architectures.transformer.settings import TransformerSettings
from fenlei_training.architectures.transformer.subwords import make_subwords
from fenlei_training.embeddings.pretrained.defaults import default_for_fine_tuning
from fenlei_training.embeddings.pretrained.encoder import Encoder
from fenlei_training.embeddings.pretrained.fetching import EncoderFiles, fetch_encoder
from fenlei_training.export.staging import Staged, export_stage
from fenlei_training.fitting.calibration import make_calibrator
from fenlei_training.fitting.job import Fitted, Job
from fenlei_training.fitting.predicting import window_logits
from fenlei_training.fitting.sizing import window_for_several_labels
from fenlei_training.layers.network import Network

# The parameters of a small encoder's layers.
_SMALL_ENCODER = 24_000_000


def find_encoder(name: str, effort: str, texts: list[str]) -> EncoderFiles:
    """Fetch the encoder, and refuse a model that is none."""
    files = fetch_encoder(default_for_fine_tuning(texts, effort) if name == "auto" else name)
    if files.model_type not in LAYOUTS:
        from transformers import MODEL_FOR_MASKED_LM_MAPPING as MASKED

        encoders = {each.model_type for each in MASKED}
        if files.model_type not in encoders or files.config.get("is_encoder_decoder"):
            raise SettingError(
                f"{quoted(files.name, 100)} is a {quoted(files.model_type)} model, not an "
                "encoder. Give --pretrained a model like BERT, or leave it out."
            )
    return files


def fit_transformer(_: type[Network], job: Job[TransformerSettings]) -> Fitted:
    has_unused_corpus = job.resources.corpus and not job.teacher
    if job.resources.vectors or has_unused_corpus or job.settings.pretrained == "none":
        raise SettingError(
            "A transformer is its encoder, so it takes no --vectors or --pretrained none, and "
            "--corpus only with --teacher. Leave those out, or choose another --arch."
        )
    files = find_encoder(job.settings.pretrained, job.settings.effort, job.dataset.source.texts)
    check_layout(files)
    return train_transformer(prepare_transformer(job, files))


def check_layout(files: EncoderFiles) -> None:
    if files.model_type not in LAYOUTS:
        raise SettingError(
            f"An encoder of type {quoted(files.model_type)} cannot be fine-tuned here. "
            f"Give --pretrained one of these types: {', '.join(LAYOUTS)}."
        )


def prepare_transformer(
    job: Job[TransformerSettings], files: EncoderFiles, kind: type[Transformer] = Transformer
) -> Fitted:
    """Load the encoder, untrained. Whatever is wrong with it shows here, before any long work."""
    dataset, encoder = job.dataset, Encoder(files, job.device)
    texts = [row.words for row in dataset.train + dataset.label_names]
    if dataset.has_few_labels:
        texts += [row.words for row in dataset.validation] + dataset.unlabelled
    definition, stop_words = (
        json.loads(encoder.tokenizer.to_str()),
        dataset.tokenizer.settings.stop_words,
    )
    vocabulary, rows = make_subwords(definition, texts, stop_words)
    window = min(job.settings.window, files.config["max_position_embeddings"] - 4)
    if dataset.source.is_multi and "window" not in job.settings.model_fields_set:
        window = window_for_several_labels(window, list(map(vocabulary.look_up, texts)))
    torch.manual_seed(job.seed)
    network = load_transformer(encoder, rows, window, len(dataset.labels), kind)
    job = replace(job, settings=job.settings.model_copy(update={"window": window}))
    fitted = Fitted(job, network, vocabulary, window)
    fitted.note_encoder(files)
    return fitted


def train_transformer(fitted: Fitted) -> Fitted:
    job, dataset, network = fitted.job, fitted.job.dataset, fitted.network
    assert isinstance(network, Transformer)
    train = dataset.encode(dataset.train + dataset.label_names, fitted.vocabulary)
    taught = job.teacher.encode(fitted.vocabulary) if job.teacher else None
    fitted.notes["tokens"] = fine_tune(network, train, dataset.task, job.settings, job.seed, taught)
    network.quantize()
    if dataset.validation:
        rows = dataset.encode(dataset.validation, fitted.vocabulary)
        calibrator = make_calibrator(dataset, rows, fitted.window, job.settings.follow_dev_shares)
        with fast_precision(job.device):
            logits = window_logits(network, rows.texts, fitted.window)
        fitted.calibration = calibrator.calibrate(logits)
        fitted.validation_logits = calibrator.logits(logits, fitted.calibration)
    return fitted


def export_transformer(fitted: Fitted) -> Staged:
    vocabulary = fitted.vocabulary
    assert isinstance(vocabulary, SubwordVocabulary)
    stored, standalone = vocabulary.definition.encode(), sorted(vocabulary.standalone)
    cost = max(1, round(sum(each.numel() for each in fitted.network.parameters()) / _SMALL_ENCODER))
    return export_stage(
        fitted, stored, has_subwords=True, relative_cost=cost, standalone=standalone
    )
