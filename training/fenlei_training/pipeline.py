"""From labelled rows to a saved, measured model."""

import logging
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch

from fenlei.bundle import MANIFEST, holds_model
from fenlei.classifier import Classifier
from fenlei.errors import DataError, SettingError, quoted
from fenlei.evaluation.metrics import Figures, evaluate, measure_results
from fenlei.evaluation.report import write_report
from fenlei.inference.cores import usable_cores
from fenlei.inference.decisions import Decider
from fenlei.inference.devices import check_device
from fenlei.saving import reserve_destination, write_model
from fenlei.tables.labelled import Labelled
from fenlei_training.architectures import ARCHITECTURES
from fenlei_training.architectures.blend.fitting import fit_blend
from fenlei_training.architectures.blend.network import BlendSettings
from fenlei_training.data.vocabulary import spell_words
from fenlei_training.embeddings.pretrained.encoder import Encoder
from fenlei_training.embeddings.pretrained.fetching import default_encoder, fetch_encoder
from fenlei_training.export.staging import stage_model
from fenlei_training.fitting.devices import choose_device, explaining_out_of_memory
from fenlei_training.fitting.inputs import Inputs, Knowledge, prepare_inputs
from fenlei_training.fitting.sizing import with_sizes
from fenlei_training.fitting.thresholds import check_recalls, set_thresholds
from fenlei_training.fitting.trainer import Fitted, Trainer
from fenlei_training.settings import Settings

logger = logging.getLogger(__name__)

_KEPT_FIGURES = ("rows", "accuracy", "macro_f1", "left_out", "is_training_accuracy")


@dataclass(frozen=True)
class Plan:
    architecture: str
    settings: Settings
    knowledge: Knowledge = field(default_factory=Knowledge)
    seed: int = 0
    device: str = "auto"
    threads: int | None = None
    # The share of each of these labels' rows that the model is to find.
    recalls: Mapping[str, float] = field(default_factory=dict)
    report: Path | None = None

    def __post_init__(self) -> None:
        check_device(self.device)
        _check_whole_number("seed", self.seed, 0, 2**32 - 1)
        if self.threads is not None:
            _check_whole_number("threads", self.threads, 1, 1024)


def _check_whole_number(name: str, value: object, least: int, most: int) -> None:
    if not (isinstance(value, int) and least <= value <= most):
        raise SettingError(f"{name} must be an int from {least} to {most}, not {value!r}.")


def train_model(
    plan: Plan,
    out: Path,
    data: Labelled,
    dev: Labelled | None = None,
    test: Labelled | None = None,
    overwrite: bool = False,
) -> dict[str, Figures]:
    """Train, save in `out`, and give the saved model's figures on `dev` and `test`.

    Held-out rows that were trained on in the end give an `estimate`, taken before that.
    """
    check_recalls(plan.recalls, data.label_names)
    if not data.is_multi and any(each.is_multi for each in (dev, test) if each):
        raise DataError(
            "Only the dev or test file has lists of labels. Write all files the same way."
        )
    with (
        reserve_destination(out, overwrite),
        _scratch_folder(out) as scratch,
        explaining_out_of_memory(),
    ):
        return _train(plan, scratch, out, data, dev, test)


@contextmanager
def _scratch_folder(out: Path) -> Iterator[Path]:
    """Where the model is exported and measured. If it cannot be saved, it is left there."""
    scratch = Path(tempfile.mkdtemp(prefix="fenlei-model-"))
    try:
        yield scratch
    finally:
        if holds_model(scratch):
            logger.warning(f"The trained model is not in {quoted(out)}, but in {quoted(scratch)}")
        else:
            shutil.rmtree(scratch, ignore_errors=True)


def _train(
    plan: Plan,
    scratch: Path,
    out: Path,
    data: Labelled,
    dev: Labelled | None,
    test: Labelled | None,
) -> dict[str, Figures]:
    started = time.perf_counter()
    device = choose_device(plan.device)
    torch.set_num_threads(plan.threads or min(usable_cores(), 8))
    encoder = _find_encoder(plan.settings, data.texts, device)
    inputs = prepare_inputs(data, dev, plan.knowledge, plan.settings, plan.seed, encoder)
    settings = _settle(plan, inputs, dev is not None, test is not None)
    logger.info(
        f"Training {plan.architecture} on device {device}: {len(inputs.train_rows):,} rows and "
        f"{len(inputs.dev_rows):,} held out, {len(inputs.labels):,} labels, "
        f"{len(inputs.vocabulary):,} words"
    )
    fitted = _fit(plan, settings, inputs, device)
    thresholds, costs = set_thresholds(fitted.dev_logits, inputs, plan.recalls)
    manifest, files = stage_model(
        scratch,
        fitted,
        inputs,
        architecture=plan.architecture,
        # An encoder's folder is a path of this machine.
        settings=settings.model_dump() | ({"pretrained": encoder.files.name} if encoder else {}),
        seed=plan.seed,
        thresholds=thresholds,
        label_separator=data.separator,
        window=settings.window,
        text_columns=data.text_columns,
        label_column=data.label_column,
    )
    model = Classifier.load(scratch, "cpu", plan.threads)
    figures = {}
    if fitted.trained_on_dev:
        figures["estimate"] = _estimate(fitted, inputs, Decider(manifest))
    elif dev := dev or _held_out(data, inputs):
        figures["dev"] = evaluate(model, dev.texts, dev.label_sets)
    if test:
        figures["test"] = evaluate(model, test.texts, test.label_sets)
    manifest.training = {
        "rows": len(inputs.train_rows) + len(inputs.dev_rows) * fitted.trained_on_dev,
        "vectors": inputs.vector_names,
        "encoder": encoder and {"name": encoder.files.name, "revision": encoder.files.revision},
        "device": device.type,
        "seconds": round(time.perf_counter() - started, 1),
        "best_epoch": fitted.best_epoch,
        "epochs": [asdict(epoch) for epoch in fitted.epochs],
        "recalls": costs,
        **fitted.notes,
        **{
            split: {name: getattr(each, name) for name in _KEPT_FIGURES}
            for split, each in figures.items()
        },
    }
    write_model(out, manifest, files)
    (scratch / MANIFEST).unlink()
    if plan.report:
        rows, model = test or dev or data, Classifier.load(out, "cpu", plan.threads)
        source = "the test file" if test else "the dev split" if dev else "its training rows"
        write_report(plan.report, model, rows, model.classify(rows.texts, top_k=1), source)
    return figures


def _held_out(data: Labelled, inputs: Inputs) -> Labelled | None:
    held = {row.text for row in inputs.dev_rows}
    return data.take([at for at, text in enumerate(data.texts) if text in held]) if held else None


def _settle(plan: Plan, inputs: Inputs, has_dev_file: bool, has_test_file: bool) -> Settings:
    settings = with_sizes(plan.settings, inputs.train.texts, inputs.task.name == "multi-label")
    changes = {}
    if not has_dev_file:  # Rows that we hold out have the training rows' shares already.
        changes["follow_dev_shares"] = False
    # A recall or a report must be about the very model that is saved, on rows that it never saw.
    needs_dev_rows = plan.recalls or (plan.report and not has_test_file)
    if isinstance(settings, BlendSettings) and (has_dev_file or needs_dev_rows):
        changes["train_on_held_out"] = False
    return settings.model_copy(update=changes)


def _fit(plan: Plan, settings: Settings, inputs: Inputs, device: torch.device) -> Fitted:
    torch.manual_seed(plan.seed)
    network = ARCHITECTURES[plan.architecture].network(settings, inputs.tables, len(inputs.labels))
    spellings = spell_words(inputs.vocabulary)
    trainer = Trainer(network.to(device), inputs.task, settings, spellings, plan.seed)
    if isinstance(settings, BlendSettings):
        return fit_blend(trainer, inputs, settings, plan.seed)
    return trainer.fit(inputs.train, inputs.dev)


def _estimate(fitted: Fitted, inputs: Inputs, decider: Decider) -> Figures:
    assert fitted.dev_logits is not None
    known = np.array(list(map(inputs.vocabulary.knows_any, inputs.dev.texts)))
    results = decider.decide(fitted.dev_logits.numpy()[known], known.astype(int).tolist())
    return measure_results([row.labels for row in inputs.dev_rows], results)


def _find_encoder(settings: Settings, texts: list[str], device: torch.device) -> Encoder | None:
    if not isinstance(settings, BlendSettings) or settings.pretrained == "none":
        return None
    name = default_encoder(texts) if settings.pretrained == "auto" else settings.pretrained
    return Encoder(fetch_encoder(name), device)
