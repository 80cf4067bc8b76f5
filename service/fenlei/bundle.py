"""A model on disk: a manifest, and the files that it names by their content's hash."""

import hashlib
import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic_core import to_json

from fenlei.errors import ModelError, quoted

FORMAT = 2
MANIFEST = "manifest.json"

Job = Literal["classify", "attention"]
Device = Literal["cpu", "cuda"]
TaskName = Literal["single-label", "multi-label"]
SegmenterName = Literal["rjieba", "jieba", "char", "space"]
Method = Literal["attention", "pooling"]

_MOST_MANIFEST_BYTES = 64 * 2**20
_WORDS = TypeAdapter(Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=2)])
_KINDS = "vocabulary|weights|fingerprints|tables|classify|attention"
HASHED_NAME = rf"^({_KINDS})(-cuda)?\.[0-9a-f]{{16}}\.(json|bin|onnx)$"
_DECISIVE_FIELDS = (
    *("task", "labels", "thresholds", "tokenizer", "buckets", "standalone", "window"),
    *("vocabulary", "weights", "tables", "graphs", "has_subwords", "cascade"),
)
FileName = Annotated[str, StringConstraints(pattern=HASHED_NAME)]


class TokenizerSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    segmenter: SegmenterName = "rjieba"
    # Both are normalized. A user's word has its frequency, or None for one that keeps it whole.
    user_words: dict[
        Annotated[str, Field(min_length=1)], Annotated[int, Field(ge=0, lt=2**32)] | None
    ] = {}
    stop_words: list[str] = []
    # Whether groups of digits with spaces between them are masked as one number.
    spaced_numbers: bool = False


class Probe(BaseModel):
    """A fixed text with the ids that it had in training."""

    text: str
    ids: list[int]


class Graphs(BaseModel):
    cpu: FileName
    cuda: FileName | None = None

    def for_device(self, device: Device) -> str:
        return self.cuda if device == "cuda" and self.cuda else self.cpu


class Stage(BaseModel):
    """One network: how it reads a text, and its files."""

    # Whether the vocabulary is an encoder's tokenizer, and not a list of words.
    has_subwords: bool = False
    # How many times as long as a small encoder this one takes for a token.
    relative_cost: int = Field(1, ge=1)
    has_matrix: bool = False
    # Whether a token costs far more than its look-ups, so that padding is worth avoiding.
    is_heavy: bool = False
    tokenizer: TokenizerSettings
    # `Vocabulary` explains these two.
    buckets: int = Field(0, ge=0)
    standalone: list[str] = []
    window: int = Field(gt=0, le=4096)
    probes: list[Probe]
    vocabulary: FileName
    weights: FileName
    # The graph whose outputs are the further inputs of the CPU's graphs.
    tables: FileName
    graphs: dict[Job, Graphs] = Field(min_length=2)

    @property
    def files(self) -> set[str]:
        graphs = (name for job in self.graphs.values() for name in (job.cpu, job.cuda) if name)
        return {self.vocabulary, self.weights, self.tables, *graphs}


class Cascade(BaseModel):
    """The second stage, which texts reach it, and how both stages' logits are combined."""

    transformer: Stage
    weights: tuple[FiniteFloat, FiniteFloat]
    bias: list[FiniteFloat]
    # For first-stage ids such as that of "not": how often the word reverses what follows it.
    reversals: dict[int, Annotated[float, Field(ge=0, le=1)]] = {}
    # The first stage answers alone from this margin up. With None, it never does.
    min_margin: FiniteFloat | None = None
    # A longer text is never sent on, which bounds what one text can cost.
    max_characters: int = Field(gt=0)


class Manifest(Stage):
    format: Literal[1, 2] = 2
    task: TaskName = "single-label"
    architecture: str
    settings: dict[str, Any]
    seed: int
    method: Method
    labels: list[str] = Field(min_length=2)
    thresholds: dict[str, Annotated[float, Field(ge=0, le=1)]] = {}
    # The share of each of these labels' rows that training was asked to find.
    recalls: dict[str, Annotated[float, Field(gt=0, lt=1)]] = {}
    text_columns: list[str]
    label_column: str
    label_separator: str | None = None
    training: dict[str, Any] = {}
    fingerprints: FileName
    cascade: Cascade | None = None

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        if len(set(self.labels)) < len(self.labels) or not {*self.thresholds} <= {*self.labels}:
            raise ValueError("labels must differ, and thresholds must name them")
        if self.cascade and len(self.cascade.bias) != len(self.labels):
            raise ValueError("a cascade must have a bias for each label")
        return self

    @property
    def stages(self) -> list[Stage]:
        return [self, self.cascade.transformer] if self.cascade else [self]

    @property
    def files(self) -> set[str]:
        second = self.cascade.transformer.files if self.cascade else ()
        return {*super().files, *second, self.fingerprints}

    @property
    def recall_targets(self) -> dict[str, float | None]:
        """Format 1 has no shares, only a sentence of its training notes for each such label."""
        notes = self.training.get("recalls", ())
        return {
            label: self.recalls.get(label)
            for label in self.thresholds
            if label in self.recalls
            or any(note.startswith(f"A text gets {quoted(label)} from") for note in notes)
        }

    @property
    def version(self) -> str:
        """A hash of what affects answers. A file's name stands for its content."""
        # Without defaults, so that a field that a later release adds changes no older version.
        fields = self.model_dump(exclude_defaults=True)
        decisive = {name: fields[name] for name in _DECISIVE_FIELDS if name in fields}
        return hashlib.sha256(to_json(decisive)).hexdigest()[:8]


def name_by_content(plain_name: str, content: bytes) -> str:
    stem, *_, extension = plain_name.split(".")
    return f"{stem}.{hashlib.sha256(content).hexdigest()[:16]}.{extension}"


def holds_model(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def read_manifest(folder: Path) -> Manifest:
    return read_model(folder)[0]


def read_model(folder: Path) -> tuple[Manifest, dict[str, bytes]]:
    """Read the manifest and every file that it names, and check that each is whole."""
    where = quoted(folder)
    if not holds_model(folder):
        cause = f"it has no {MANIFEST}" if folder.exists() else "there is no such folder"
        raise ModelError(
            f"{where} is not a model: {cause}. Give a folder made by `fenlei train`.", "incomplete"
        )
    try:
        with _inside(folder, MANIFEST).open("rb") as file:
            manifest = _parse_manifest(file.read(_MOST_MANIFEST_BYTES), where)
        files = {name: _inside(folder, name).read_bytes() for name in sorted(manifest.files)}
        for name, content in files.items():
            if name_by_content(name, content) != name:
                raise ModelError(f"{name} in {where} is damaged. Copy the model again.", "damaged")
    except OSError as error:
        raise ModelError(
            f"Cannot read {quoted(Path(error.filename or folder))}: {error.strerror}. "
            "Copy the whole model folder, readable by this user.",
            "incomplete",
        ) from error
    return manifest, files


def _inside(folder: Path, name: str) -> Path:
    path = Path(os.path.realpath(folder / name, strict=True))
    if not (path.is_relative_to(os.path.realpath(folder)) and path.is_file()):
        raise ModelError(
            f"{name} in {quoted(folder)} is not a file of that folder. Copy it in, not a link."
        )
    return path


def _parse_manifest(content: bytes, where: str) -> Manifest:
    try:
        return Manifest.model_validate_json(content)
    except ValidationError as error:
        fault = error.errors()[0]
        if fault["loc"] == ("format",):
            raise ModelError(
                f"The model in {where} has format {quoted(fault['input'])}, and this release "
                f"reads formats up to {FORMAT}. Upgrade fenlei.",
                "newer_format",
            ) from error
        field = ".".join(map(str, fault["loc"])) or MANIFEST
        raise ModelError(
            f"The manifest in {where} is not a fenlei model's ({quoted(field)}: {fault['msg']}). "
            "Copy the model again.",
            "damaged",
        ) from error


def parse_words(content: bytes, folder: Path) -> list[str]:
    try:
        return _WORDS.validate_json(content)
    except ValidationError as error:
        raise ModelError(
            f"The vocabulary in {quoted(folder)} cannot be read. Copy the model again.", "damaged"
        ) from error
