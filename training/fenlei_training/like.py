"""Takes the options that were not given from an earlier model."""

import logging
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fenlei.bundle import read_manifest
from fenlei.classifier import Classifier
from fenlei.errors import ModelError, SettingError, listed, quoted
from fenlei.tables.columns import LABEL_COLUMN_JOINER, Columns
from fenlei_training.config import find_architecture
from fenlei_training.data.dataset import Resources
from fenlei_training.data.word_lists import built_in_stop_words
from fenlei_training.inferred_options import infer_record
from fenlei_training.planning import Options, Record

logger = logging.getLogger(__name__)

# A value given for one of these cannot undo it, or bring the default back.
_REMOVABLE = (
    "labels",
    "recall",
    "user-dict",
    "stop-words",
    "vectors",
    "corpus",
    "teacher",
    "pretrained",
)


class EarlierModel:
    def __init__(self, model: Path | Classifier | None, without: Collection[str]) -> None:
        if model is None:
            raise SettingError("--without needs a model to take the other options from: --like.")
        self._without = {name.replace("_", "-") for name in without}
        if unknown := sorted(self._without.difference(_REMOVABLE)):
            raise SettingError(f"--without names {listed(unknown)}. Use {listed(_REMOVABLE)}.")
        if isinstance(model, Classifier):
            self._manifest, self._where = model.manifest, quoted(model.name)
        else:
            self._manifest, self._where = read_manifest(model), quoted(model)
        self._record = self._read_record()
        self.label_list = {} if "labels" in self._without else self._record.labels

    def _read_record(self) -> Record:
        if (record := self._manifest.training.get("options")) is None:
            logger.warning(
                f"{self._where} does not record its options, so they are inferred from its "
                "settings. If it had a corpus, or its own epochs or batch size, give those again"
            )
            return infer_record(self._manifest)
        try:
            return Record.model_validate(record)
        except ValidationError as error:
            raise ModelError(
                f"The options in {self._where} are damaged. Copy the model again.", "damaged"
            ) from error

    def complete_columns(self, given: Columns) -> Columns:
        manifest, record = self._manifest, self._record
        labels = manifest.label_column.split(LABEL_COLUMN_JOINER)
        columns = replace(
            given,
            text=given.text or (manifest.text_columns if record.names_text_column else ()),
            remembered_text=manifest.text_columns,
            sheet=given.sheet or record.sheet,
            is_sheet_optional=not given.sheet,
            remembered_encoding=record.encoding,
            remembered_no_header=record.no_header,
        )
        if given.named_labels and list(given.named_labels) != labels:
            return columns  # How the model's label cells were split says nothing of others.
        columns = columns.for_model(manifest)
        return replace(
            columns,
            label=given.label or (labels if record.names_label_column else None),
            is_single=given.is_single or (record.single_label and not given.separator),
            is_multi=columns.is_multi and not given.is_single,
        )

    def complete(self, given: Options) -> Options:
        """Return the given options, with the model's in place of those that are missing."""
        record = self._record
        self._check_files(given)
        arch = given.arch or record.arch
        has_paper = find_architecture(arch).settings.paper is not None
        options = replace(
            given,
            arch=arch,
            recipe=given.recipe or (record.recipe if has_paper else None),
            settings=self._complete_settings(given, arch),
            seed=self._manifest.seed if given.seed is None else given.seed,
            recalls=self._complete_recalls(given),
            resources=self._complete_resources(given.resources),
        )
        logger.info(f"Training like {self._where}: {_describe(options)}")
        if 0 < len(given.data) < len(record.data):
            logger.warning(
                f"{self._where} was trained on more files: {listed(record.data)}. "
                "Rows that are only in those are not learned again"
            )
        if record.has_dev and not given.has_dev:
            logger.warning(f"{self._where} had --dev. Without it, a tenth of the rows is held out")
        return options

    def _check_files(self, given: Options) -> None:
        values = vars(given.resources) | {"pretrained": given.settings.get("pretrained")}
        missing = {
            option: names
            for option, names in self._record.files.items()
            if not values.get(option) and option not in self._without
        }
        if missing:
            used = " and ".join(f"--{option} {listed(names)}" for option, names in missing.items())
            raise SettingError(
                f"{self._where} was trained with {used}, and a model stores no paths. Give the "
                f"option again, or leave it out with --without {quoted(next(iter(missing)))}."
            )

    def _complete_settings(self, given: Options, arch: str) -> dict[str, Any]:
        known, stored = find_architecture(arch).settings.model_fields, self._record.settings
        if lost := sorted(stored.keys() - known.keys()):
            logger.warning(f"Left out the settings {listed(lost)}, which {arch} does not have")
        settings = {name: value for name, value in stored.items() if name in known}
        wants_encoder = given.settings.get("effort") in ("normal", "best")
        if "pretrained" in self._without or (wants_encoder and stored.get("pretrained") == "none"):
            settings.pop("pretrained", None)
        for name, value in given.settings.items():
            are_tables = isinstance(value, dict) and isinstance(settings.get(name), dict)
            settings[name] = settings[name] | value if are_tables else value
        return settings

    def _complete_recalls(self, given: Options) -> dict[str, float]:
        targets = {} if "recall" in self._without else self._manifest.recall_targets
        targets = {**targets, **given.recalls}
        if unknown := [label for label, share in targets.items() if share is None]:
            raise SettingError(
                f"{self._where} has a recall target for {listed(unknown)}, but does not record the "
                "share. Give it again with --recall, or add --without 'recall'."
            )
        return {label: share for label, share in targets.items() if share is not None}

    def _complete_resources(self, given: Resources) -> Resources:
        tokenizer = self._manifest.tokenizer
        stop_words = tokenizer.stop_words
        if self._manifest.settings.get("remove_stop_words") and stop_words == built_in_stop_words():
            stop_words = []  # The setting brings these back.
        stored: dict[str, Any] = {
            "vectors": self._record.vector_methods,
            "user_dict": tokenizer.user_words,
            "stop_words": stop_words,
        }
        taken = {
            name: value
            for name, value in stored.items()
            if value and not getattr(given, name) and name.replace("_", "-") not in self._without
        }
        return replace(given, **taken)


def _describe(options: Options) -> str:
    resources = options.resources
    lists = {"user words": resources.user_dict, "stop words": resources.stop_words}
    lists |= {"list of labels": list(resources.labels) or None}
    parts = [
        str(options.arch),
        *["the paper's recipe"] * (options.recipe == "paper"),
        *(f"{name} {value!r}" for name, value in options.settings.items()),
        *(f"vectors {quoted(each)}" for each in resources.vectors),
        *(f"its {name}" for name, words in lists.items() if isinstance(words, Collection)),
        *(f"recall {share} for {quoted(label)}" for label, share in options.recalls.items()),
        f"seed {options.seed}",
    ]
    return ", ".join(parts)
