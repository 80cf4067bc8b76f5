"""Works out which columns hold the text and the label."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from fenlei.bundle import Manifest
from fenlei.errors import DataError, SettingError, listed, quoted
from fenlei.tokenizer.normalizing import normalize

# These patterns match whole names, as `_plain` returns them. An earlier pattern wins.
_TEXT_NAMES = (
    "text|文本",
    "texts|review|reviewtext|content|sentence|comment|message|body|question|query|utterance"
    "|内容|评论内容|评论|正文|句子|文本内容",
    "tweet|post|feedback|complaint|sms|phrase|document|(review|comment|message)(body|content)"
    "|(评价|反馈|留言|投诉|短信|消息|微博|新闻|问题)内容|评价|反馈|留言|问题|问句|语料",
    "title|headline|description|标题|描述",
    "(tweet|comment|message|post|body|feedback|question|ticket|full|raw|clean|input)text",
    "abstract|summary|subject|摘要|问题描述",
)
_LABEL_NAMES = (
    "label|标签",
    "labels|category|categories|class|intent|sentiment|topic|tag|tags|target|类别|分类|意图|情感",
    "[a-z]+(labels?|sentiment)|labelname|liked|polarity|emotion"
    "|(情感|分类|类别)标签|情感倾向|情感极性|情绪|类目",
)
_NAMES = {"text": _TEXT_NAMES, "label": _LABEL_NAMES}
_LONGEST_NAME = 1000

# A manifest stores one label column name, so the names of several columns are joined by this.
LABEL_COLUMN_JOINER = "\t"


@lru_cache(maxsize=1024)
def _plain(name: str) -> str:
    """Normalise a column name's case, width and script, and drop its spaces and underscores."""
    normalized, _ = normalize(name)
    return "".join(
        each for each in normalized if unicodedata.category(each)[0] not in "ZC" and each != "_"
    )


def _rank(name: str, role: str) -> int | None:
    """Return the position of the usual name that this matches. A sentence matches none."""
    if len(name) > _LONGEST_NAME or len(name.split()) > 2:
        return None
    plain = _plain(name).replace("-", "")
    return next((at for at, each in enumerate(_NAMES[role]) if re.fullmatch(each, plain)), None)


@dataclass(frozen=True)
class Columns:
    """Says how to read a table. The user's options override what a model remembers."""

    text: Sequence[str] = ()
    # If several columns are named, each stands for one label and holds 0 or 1.
    label: str | Sequence[str] | None = None
    separator: str | None = None
    is_single: bool = False
    sheet: str | None = None
    encoding: str | None = None
    no_header: bool = False
    remembered_text: Sequence[str] = ()
    remembered_label: str | None = None
    # These two apply unless the file is plainly UTF-8, or plainly has a header.
    remembered_encoding: str | None = None
    remembered_no_header: bool = False
    known_labels: Sequence[str] = ()
    is_multi: bool = False
    # `sheet` was named for another file, and this one may lack it.
    is_sheet_optional: bool = False

    def __post_init__(self) -> None:
        if self.separator == "" or (self.separator and self.is_single):
            raise SettingError("Give either --label-separator with a mark, or --single-label.")

    @property
    def named_labels(self) -> Sequence[str]:
        return [self.label] if isinstance(self.label, str) else self.label or ()

    @property
    def _remembered_labels(self) -> Sequence[str]:
        return self.remembered_label.split(LABEL_COLUMN_JOINER) if self.remembered_label else ()

    def for_model(self, manifest: Manifest) -> Columns:
        return replace(
            self,
            separator=None if self.is_single else self.separator or manifest.label_separator,
            remembered_text=manifest.text_columns,
            remembered_label=manifest.label_column,
            known_labels=manifest.labels,
            is_multi=manifest.task == "multi-label",
        )

    def has_text_column(self, header: Sequence[str]) -> bool:
        return _has_column(header, "text", (*self.text, *self.remembered_text))

    def has_label_column(self, header: Sequence[str]) -> bool:
        """Tell whether a column has a usual, given or remembered name for labels."""
        return _has_column(header, "label", (*self.named_labels, *self._remembered_labels))

    def find_text(self, header: Sequence[str], where: str) -> list[int]:
        remembered = self.remembered_text
        # A model that joined several columns would be misled by one of them alone.
        if named := self.text or (remembered if len(remembered) > 1 else ()):
            return [_find_named(name, header, where, "text") for name in named]
        taken = [_find_named(name, header, where, "label") for name in self.named_labels]
        return _find_unnamed(header, where, "text", remembered, taken)

    def find_labels(self, header: Sequence[str], where: str, text_at: list[int]) -> list[int]:
        if named := self.named_labels:
            return list(dict.fromkeys(_find_named(name, header, where, "label") for name in named))
        taken = text_at + _predictions(header)
        return _find_unnamed(header, where, "label", self._remembered_labels, taken)

    def find_text_and_any_labels(
        self, header: Sequence[str], where: str
    ) -> tuple[list[int], list[int]]:
        """Return the positions of the text and the labels, in a table that may have no labels."""
        if self.named_labels and not any(_matches(name, header) for name in self.named_labels):
            return replace(self, label=None).find_text(header, where), []
        text_at = self.find_text(header, where)
        taken = text_at + _predictions(header)
        others = [name for at, name in enumerate(header) if at not in taken]
        has_labels = self.named_labels or self.has_label_column(others)
        return text_at, self.find_labels(header, where, text_at) if has_labels else []


def _predictions(header: Sequence[str]) -> list[int]:
    plain = list(map(_plain, header))
    return [
        at
        for at, name in enumerate(plain)
        if (prefixed := re.fullmatch("(.+)labels?", name))
        and (f"{prefixed[1]}score" in plain or name.startswith("predicted"))
    ]


def score_beside(header: Sequence[str], label_at: int) -> int | None:
    """Return the position of `score` if it follows `label`, as in the output of `predict`."""
    names = list(map(_plain, header[label_at : label_at + 2]))
    return label_at + 1 if names == ["label", "score"] else None


def _has_column(header: Sequence[str], role: str, given: Sequence[str]) -> bool:
    names = {_plain(name) for name in given if not name.isdecimal()} - {""}
    return any(
        _plain(cell) in names or _rank(cell, role) is not None
        for cell in header
        if len(cell) <= _LONGEST_NAME
    )


def _find_unnamed(
    header: Sequence[str], where: str, role: str, remembered: Sequence[str], taken: list[int]
) -> list[int]:
    free = {at: name for at, name in enumerate(header) if at not in taken}
    if remembered and set(map(_plain, remembered)) <= set(map(_plain, free.values())):
        return [_find_named(name, header, where, role) for name in remembered]
    ranks = {at: rank for at, name in free.items() if (rank := _rank(name, role)) is not None}
    best = min(ranks.values(), default=None)
    if len(found := [at for at, rank in ranks.items() if rank == best]) != 1:
        raise DataError(
            f"Cannot tell which column of {where} holds the {role}; its columns are "
            f"{listed(header)}. Give --{role}-column a name or a number, and add --no-header if "
            "the first row is data."
        )
    return found


def _matches(name: str, header: Sequence[str]) -> list[int]:
    found = [at for at, each in enumerate(header) if each == name]
    found = found or [at for at, each in enumerate(header) if _plain(each) == _plain(name)]
    return found or [at for at in range(len(header)) if str(at + 1) == name]


def _find_named(name: str, header: Sequence[str], where: str, role: str) -> int:
    found = _matches(name, header)
    if len(found) > 1:
        raise DataError(
            f"{where} has {len(found)} columns named {quoted(name)}. "
            f"Give --{role}-column the number of one, counted from 1."
        )
    if not found:
        raise DataError(
            f"{where} has no column {quoted(name)}; its columns are {listed(header)}. "
            f"Give --{role}-column one of them, or its number counted from 1."
        )
    return found[0]
