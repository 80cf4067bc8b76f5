"""Takes labelled rows through fitting and export to a saved, measured model."""

import logging
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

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
from fenlei_training.data.dataset import Resources, prepare_dataset
from fenlei_training.data.splitting import Example
from fenlei_training.export.staging import make_model
from fenlei_training.fitting.devices import choose_device, explaining_out_of_memory
from fenlei_training.fitting.distillation import make_teacher, open_teacher, validate_on_unseen
from fenlei_training.fitting.job import Fitted, Job
from fenlei_training.fitting.thresholds import check_recalls, set_thresholds
from fenlei_training.settings import TextSettings

logger = logging.getLogger(__name__)

CROSS_VALIDATION = "cross-validation"
_KEPT_FIGURES = ("rows", "accuracy", "macro_f1", "left_out", "is_training_accuracy")


@dataclass(frozen=True)
class Plan:
    architecture: str
    settings: TextSettings
    resources: Resources = field(default_factory=Resources)
    seed: int = 0
    device: str = "auto"
    threads: int | None = None
    # The share of each of these labels' rows that the model is to find.
    recalls: Mapping[str, float] = field(default_factory=dict)
    report: Path | None = None
    # The manifest keeps this, for a later training that is to be like this one.
    options: Mapping[str, Any] | None = None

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
    """Train, save in `out`, and return the saved model's figures as "dev" and "test".

    If the validation rows were trained on in the end, they give an "estimate" from before that.
    """
    check_recalls(plan.recalls, list(plan.resources.labels) or data.label_names)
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
    dataset, teacher = prepare_dataset(data, dev, plan.resources, plan.settings), None
    if plan.resources.teacher is not None and not dataset.has_few_labels:
        model = open_teacher(plan.resources.teacher, data, plan.device, plan.threads)
        dataset = validate_on_unseen(dataset, model, is_held_out=not dev)
        teacher = make_teacher(model, dataset, plan.resources.corpus, plan.seed)
        dev = dev and _rows_of(dev, dataset.validation)
    sizes = f"{len(dataset.train):,} training rows and {len(dataset.validation):,} validation rows"
    what = f"{plan.architecture} on {sizes}"
    what = "from the labels' names" if dataset.has_few_labels else what
    logger.info(f"Training {what}, with {len(dataset.labels):,} labels, on device {device}")
    # A recall or a report must be about the very model that is saved, on rows that it never saw.
    needs_validation = bool(dev or plan.recalls or (plan.report and not test))
    # Rows that are held out have the training rows' label shares already.
    settings = plan.settings.model_copy(update={} if dev else {"follow_dev_shares": False})
    job = Job(
        plan.architecture,
        settings,
        dataset,
        plan.resources,
        plan.seed,
        device,
        not needs_validation,
        teacher,
    )
    fitted = _fit(job)
    thresholds, costs = set_thresholds(fitted, plan.recalls)
    # What was fitted may be simpler than what was asked for.
    staged = ARCHITECTURES[fitted.job.architecture].export(fitted)
    manifest, files = make_model(fitted, staged, thresholds)
    write_model(scratch, manifest, files)

    model, figures = Classifier.load(scratch, "cpu", plan.threads), {}
    if not fitted.trained_on_validation:
        dev = dev or _rows_of(data, fitted.job.dataset.validation)
    elif fitted.validation_logits is not None:
        name = CROSS_VALIDATION if fitted.is_cross_validated else "estimate"
        figures[name] = _estimate(fitted, Decider(manifest))
    if dev:
        figures["dev"] = evaluate(model, dev.texts, dev.label_sets)
    if test:
        figures["test"] = evaluate(model, test.texts, test.label_sets)
    manifest.training |= {"seconds": round(time.perf_counter() - started, 1), "recalls": costs}
    manifest.recalls = {label: float(share) for label, share in plan.recalls.items()}
    if plan.options:
        manifest.training["options"] = plan.options
    if teacher:
        manifest.training["teacher"] = teacher.name
    if model.has_transformer and (texts := (dev or data).texts + data.unlabelled):
        manifest.training["texts_per_second"] = _measure_speed(model, texts)
    for split, each in figures.items():
        manifest.training[split] = {name: getattr(each, name) for name in _KEPT_FIGURES}
    write_model(out, manifest, files)
    (scratch / MANIFEST).unlink()
    if plan.report:
        rows, model.name = test or dev or data, out.absolute().name
        source = "the test file" if test else "the validation set" if dev else "its training rows"
        write_report(plan.report, model, rows, model.classify(rows.texts, top_k=1), source)
    return figures


def _fit(job: Job[Any]) -> Fitted:
    architecture = ARCHITECTURES[job.architecture]
    if not job.dataset.has_few_labels:
        return architecture.fit(architecture.network, job)
    if architecture.fit_with_few_labels is None:
        raise SettingError(
            f"{job.architecture} cannot learn from the labels' names and so few labelled rows. "
            "Leave out --arch, or leave out --labels to train on the labelled rows alone."
        )
    return architecture.fit_with_few_labels(job)


def _measure_speed(model: Classifier, texts: list[str]) -> int:
    """Classify in batches of 32, for about a second."""
    started, count = time.perf_counter(), 0
    while count < len(texts) and time.perf_counter() - started < 1:
        count += len(model.classify(texts[count : count + 32]))
    return round(count / (time.perf_counter() - started))


def _rows_of(data: Labelled, examples: list[Example]) -> Labelled | None:
    kept = {row.text for row in examples}
    return data.take([at for at, text in enumerate(data.texts) if text in kept]) if kept else None


def _estimate(fitted: Fitted, decider: Decider) -> Figures:
    assert fitted.validation_logits is not None
    rows, vocabulary = fitted.job.dataset.validation, fitted.vocabulary
    known = np.array([vocabulary.knows_any(vocabulary.look_up(row.words)) for row in rows])
    results = decider.decide(fitted.validation_logits.numpy()[known], known.astype(int).tolist())
    return measure_results([row.labels for row in rows], results)
