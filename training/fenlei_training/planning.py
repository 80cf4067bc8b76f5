"""Turns what the user asked for into a plan, and into the record that a later training reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel

from fenlei.tables.columns import Columns
from fenlei_training.config import choose_settings
from fenlei_training.data.dataset import Resources
from fenlei_training.pipeline import Plan
from fenlei_training.settings import VectorMethod

DEFAULT_ARCHITECTURE = "cascade"


@dataclass(frozen=True)
class Options:
    """An option that is None or empty was not given."""

    arch: str | None = None
    recipe: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    seed: int | None = None
    recalls: Mapping[str, float] = field(default_factory=dict)
    resources: Resources = field(default_factory=Resources)
    columns: Columns = field(default_factory=Columns)
    data: Sequence[Path] = ()
    has_dev: bool = False


class Record(BaseModel):
    """The options that the manifest's other fields do not show. It has no path.

    The manifest's own `settings` also hold what was chosen from the data, such as the epochs.
    """

    arch: str
    recipe: str = "default"
    settings: dict[str, Any] = {}
    vector_methods: list[str] = []
    # For each option that was given files or folders, their names.
    files: dict[str, list[str]] = {}
    data: list[str] = []
    labels: dict[str, str] = {}
    has_dev: bool = False
    names_text_column: bool = False
    names_label_column: bool = False
    single_label: bool = False
    sheet: str | None = None
    encoding: str | None = None
    no_header: bool = False


def make_plan(
    options: Options, device: str = "auto", threads: int | None = None, report: Path | None = None
) -> Plan:
    arch = DEFAULT_ARCHITECTURE if options.arch is None else options.arch
    recipe = "default" if options.recipe is None else options.recipe
    settings = choose_settings(arch, recipe, **options.settings)
    given = settings.model_dump(mode="json", include=set(options.settings), exclude_unset=True)
    record = _record(options, arch, recipe, given).model_dump(exclude_defaults=True)
    seed = 0 if options.seed is None else options.seed
    return Plan(
        arch, settings, options.resources, seed, device, threads, options.recalls, report, record
    )


def split_vectors(sources: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the methods if there are only methods, and otherwise every source's name."""
    if set(sources) <= set(get_args(VectorMethod)):
        return list(sources), []
    return [], _names(sources)


def _record(options: Options, arch: str, recipe: str, settings: dict[str, Any]) -> Record:
    resources, columns = options.resources, options.columns
    methods, vectors = split_vectors(resources.vectors)
    files = {"vectors": vectors, "corpus": _names(resources.corpus)}
    if resources.teacher:
        files["teacher"] = _names([getattr(resources.teacher, "folder", resources.teacher)])
    if "pretrained" in settings and _is_folder(settings["pretrained"]):
        files["pretrained"] = _names([settings.pop("pretrained")])
    return Record(
        arch=arch,
        recipe=recipe,
        settings=settings,
        vector_methods=methods,
        files={option: names for option, names in files.items() if names},
        data=_names(options.data),
        labels=dict(resources.labels),
        has_dev=options.has_dev,
        names_text_column=bool(columns.text),
        names_label_column=bool(columns.named_labels),
        single_label=columns.is_single,
        sheet=columns.sheet,
        encoding=columns.encoding or columns.remembered_encoding,
        no_header=columns.no_header or columns.remembered_no_header,
    )


def _is_folder(encoder: str) -> bool:
    return encoder not in ("auto", "none") and Path(encoder).expanduser().is_dir()


def _names(paths: Sequence[Any]) -> list[str]:
    """JSON cannot hold a file name's bytes that are not UTF-8."""
    return [Path(each).absolute().name.encode(errors="replace").decode() for each in paths]
