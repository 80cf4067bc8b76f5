"""Training and evaluating from Python, on lists or a data frame's columns."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from fenlei.arguments import naming_arguments
from fenlei.classifier import Classifier, as_rows
from fenlei.errors import DataError
from fenlei.evaluation import metrics
from fenlei.tables.columns import Columns
from fenlei.tables.label_lists import check_label_list
from fenlei.tables.labelled import Labelled
from fenlei.tables.several_files import take_partly_labelled
from fenlei.tables.table import Table, as_cell
from fenlei_training.data.dataset import Resources
from fenlei_training.like import EarlierModel
from fenlei_training.pipeline import train_model
from fenlei_training.planning import Options, make_plan

File = str | os.PathLike[str]


@naming_arguments()
def train(
    texts: Iterable[str],
    labels: Iterable[Any] | None = None,
    out: File | None = None,
    *,
    overwrite: bool = False,
    label_names: Iterable[str] | Mapping[str, str] = (),
    like: Classifier | File | None = None,
    without: str | Sequence[str] = (),
    arch: str | None = None,
    recipe: str | None = None,
    dev: tuple[Iterable[str], Iterable[Any]] | None = None,
    recall: Mapping[str, float] | None = None,
    teacher: Classifier | File | None = None,
    vectors: File | Sequence[File] = (),
    corpus: File | Sequence[File] = (),
    user_dict: File | None = None,
    stop_words: File | None = None,
    label_separator: str | None = None,
    single_label: bool = False,
    seed: int | None = None,
    device: str = "auto",
    threads: int | None = None,
    **settings: Any,
) -> Classifier:
    """As `fenlei train`. A list of labels for each text makes a multi-label model.

    With `label_names`, perhaps mapped to descriptions, any text's label may be missing.
    `settings` are those of docs/settings.md, such as `pretrained="none"`. Without `out`, the
    model lasts as long as the classifier, which has `save`.
    """
    resources = Resources(
        vectors=_as_files(vectors),
        corpus=list(map(Path, _as_files(corpus))),
        user_dict=_as_path(user_dict, "user_dict"),
        stop_words=_as_path(stop_words, "stop_words"),
        teacher=teacher if isinstance(teacher, Classifier) else _as_path(teacher, "teacher"),
        labels=_as_label_list(label_names),
    )
    if dev is not None and not (isinstance(dev, tuple | list) and len(dev) == 2):
        raise TypeError("dev must be a pair: (texts, labels)")
    columns, earlier = Columns(separator=label_separator, is_single=single_label), None
    if like is not None or without:
        source = like if isinstance(like, Classifier) else _as_path(like, "like")
        earlier = EarlierModel(source, [without] if isinstance(without, str) else without)
        resources = replace(resources, labels=resources.labels or earlier.label_list)
        columns = replace(
            earlier.complete_columns(columns), text=(), label=None, remembered_text=()
        )
    asked = Options(arch, recipe, settings, seed, recall or {}, resources, columns, (), bool(dev))
    plan = make_plan(earlier.complete(asked) if earlier else asked, device, threads)
    if labels is None and not resources.labels:
        raise TypeError("Give labels, with one for each text, or label_names")
    rows = _as_rows(texts, labels, columns, list(resources.labels))
    dev_rows = _as_rows(*dev, rows.columns_like(columns)) if dev else None
    with ExitStack() as unless_done:
        if out is None:
            scratch = tempfile.mkdtemp()
            unless_done.callback(shutil.rmtree, scratch, ignore_errors=True)
            out = Path(scratch) / "model"
        train_model(plan, Path(out), rows, dev_rows, overwrite=overwrite)
        model = Classifier.load(out, serving_device(device), threads)
        weakref.finalize(model, unless_done.pop_all().close)
    return model


@naming_arguments()
def evaluate(model: Classifier, texts: Iterable[str], labels: Iterable[Any]) -> metrics.Figures:
    """The attributes of the figures are the fields of `fenlei evaluate --json`."""
    rows = _as_rows(texts, labels, Columns(["text"], "label").for_model(model.manifest))
    return metrics.evaluate(model, rows.texts, rows.label_sets)


def serving_device(training_device: str) -> str:
    """Training may have CUDA where serving has not, which must not cost the model."""
    return "cpu" if training_device == "cpu" else "auto"


def _as_label_list(names: Iterable[str] | Mapping[str, str]) -> dict[str, str]:
    if isinstance(names, Mapping):
        entries = [(as_python_cell(name), as_python_cell(text)) for name, text in names.items()]
    else:
        entries = [(name, "") for name in as_texts(names, "label_names")]
    return check_label_list(entries, "label_names") if entries else {}


def _as_files(files: File | Sequence[File]) -> list[str]:
    return [
        os.fspath(each) for each in ([files] if isinstance(files, str | os.PathLike) else files)
    ]


def _as_path(file: File | None, name: str) -> Path | None:
    if not isinstance(file, str | os.PathLike | None):
        raise TypeError(f"{name} must be a path, not a {type(file).__name__}")
    return None if file is None else Path(file)


def as_texts(column: Iterable[Any], name: str) -> list[str]:
    """A missing value becomes an empty text."""
    texts = as_rows(column, name)
    if any(isinstance(each, Iterable) and not isinstance(each, str | bytes) for each in texts):
        raise TypeError(f"{name} must hold one string for each row, not a list or a record")
    return list(map(as_python_cell, texts))


def _as_rows(
    texts: Iterable[str], labels: Iterable[Any] | None, columns: Columns, names: Sequence[str] = ()
) -> Labelled:
    text_cells = as_texts(texts, "texts")
    given = [None] * len(text_cells) if labels is None else as_rows(labels, "labels")
    label_cells = list(map(as_python_cell, given))
    if len(text_cells) != len(label_cells):
        raise DataError(
            f"There are {len(text_cells):,} texts and {len(label_cells):,} labels. "
            "Give one label, or one list of labels, for each text."
        )
    rows = enumerate(map(list, zip(text_cells, label_cells, strict=True)), 1)
    return take_partly_labelled(Table("the lists", ["text", "label"], rows), columns, names)


def as_python_cell(value: Any) -> str:
    if type(value).__name__ in ("NAType", "NaTType"):  # What pandas has for a missing value.
        return ""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, bool):
        return str(value)
    return as_cell(sorted(value, key=str) if isinstance(value, set | frozenset) else value)
