"""Training and evaluating from Python, on lists or a data frame's columns."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from fenlei.classifier import Classifier, as_rows
from fenlei.errors import DataError
from fenlei.evaluation import metrics
from fenlei.tables.columns import Columns
from fenlei.tables.labelled import Labelled, take_labelled
from fenlei.tables.table import Table, as_cell
from fenlei_training.config import choose_settings
from fenlei_training.data.dataset import Resources
from fenlei_training.pipeline import Plan, train_model


def train(
    texts: Iterable[str],
    labels: Iterable[Any],
    out: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
    arch: str = "cascade",
    recipe: str = "default",
    dev: tuple[Iterable[str], Iterable[Any]] | None = None,
    recall: Mapping[str, float] | None = None,
    teacher: Classifier | str | os.PathLike[str] | None = None,
    label_separator: str | None = None,
    single_label: bool = False,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    **settings: Any,
) -> Classifier:
    """As `fenlei train`. A list of labels for each text makes a multi-label model.

    `settings` are those of docs/settings.md, such as `pretrained="none"`. Without `out`, the
    model lasts as long as the classifier, which has `save`.
    """
    chosen = choose_settings(arch, recipe, **settings)
    resources = Resources(
        teacher=Path(teacher) if isinstance(teacher, str | os.PathLike) else teacher
    )
    plan = Plan(arch, chosen, resources, seed, device, threads, recall or {})
    if dev is not None and not (isinstance(dev, tuple | list) and len(dev) == 2):
        raise TypeError("dev must be a pair: (texts, labels)")
    columns = Columns(separator=label_separator, is_single=single_label)
    rows = _as_rows(texts, labels, columns)
    dev_rows = _as_rows(*dev, rows.columns_like(columns)) if dev else None
    with ExitStack() as unless_done:
        if out is None:
            scratch = tempfile.mkdtemp()
            unless_done.callback(shutil.rmtree, scratch, ignore_errors=True)
            out = Path(scratch) / "model"
        train_model(plan, Path(out), rows, dev_rows, overwrite=overwrite)
        # Training may have CUDA where serving has not, which must not cost the model.
        model = Classifier.load(out, "cpu" if device == "cpu" else "auto", threads)
        weakref.finalize(model, unless_done.pop_all().close)
    return model


def evaluate(model: Classifier, texts: Iterable[str], labels: Iterable[Any]) -> metrics.Figures:
    """The attributes of the figures are the fields of `fenlei evaluate --json`."""
    rows = _as_rows(texts, labels, Columns(["text"], "label").for_model(model.manifest))
    return metrics.evaluate(model, rows.texts, rows.label_sets)


def _as_rows(texts: Iterable[str], labels: Iterable[Any], columns: Columns) -> Labelled:
    texts = as_rows(texts, "texts")
    if any(isinstance(each, Iterable) and not isinstance(each, str | bytes) for each in texts):
        raise TypeError("texts must hold one string for each row, not a list or a record")
    text_cells = list(map(_as_cell, texts))
    label_cells = list(map(_as_cell, as_rows(labels, "labels")))
    if len(text_cells) != len(label_cells):
        raise DataError(
            f"There are {len(text_cells):,} texts and {len(label_cells):,} labels. "
            "Give one label, or one list of labels, for each text."
        )
    rows = enumerate(map(list, zip(text_cells, label_cells, strict=True)), 1)
    return take_labelled(Table("the lists", ["text", "label"], rows), columns)


def _as_cell(value: Any) -> str:
    if type(value).__name__ in ("NAType", "NaTType"):  # What pandas has for a missing value.
        return ""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, bool):
        return str(value)
    return as_cell(sorted(value, key=str) if isinstance(value, set | frozenset) else value)
