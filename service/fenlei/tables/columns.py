"""Works out which columns hold the text and the label."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fenlei.bundle import Manifest
from fenlei.errors import DataError, SettingError, listed, quoted
from fenlei.tokenizer.folding import fold

# Best first: a name in an earlier group wins over one in a later group.
_TEXT_NAMES = (
    {"text", "文本"},
    {"texts", "review", "reviewtext", "content", "sentence", "comment", "message", "body"}
    | {"question", "query", "utterance", "内容", "评论内容", "评论", "正文", "句子", "文本内容"},
    {"title", "headline", "description", "标题", "描述"},
)
_LABEL_NAMES = (
    {"label", "标签"},
    {
        "labels",
        "category",
        "categories",
        "class",
        "intent",
        "sentiment",
        "topic",
        "tag",
        "tags",
        "target",
    }
    | {"类别", "分类", "意图", "情感"},
)

SURELY_HEADER = 2


def _plain(name: str) -> str:
    """A column's name without case, width, script, spaces and underscores."""
    folded, _ = fold(name)
    return "".join(
        each for each in folded if unicodedata.category(each)[0] not in "ZC" and each != "_"
    )


@dataclass(frozen=True)
class Columns:
    """How to read a table: as the user says, else as the model or the training file has it."""

    text: Sequence[str] = ()
    # Several columns are one for each label, holding 0 or 1.
    label: str | Sequence[str] | None = None
    separator: str | None = None
    is_single: bool = False
    sheet: str | None = None
    encoding: str | None = None
    no_header: bool = False
    remembered_text: Sequence[str] = ()
    remembered_label: str | None = None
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

    def has_label_column(self, header: Sequence[str]) -> bool:
        """Whether a column has a usual name for labels, or the name that the model remembers."""
        given = (*self.named_labels, self.remembered_label or "label")
        return not set(map(_plain, given)).union(*_LABEL_NAMES).isdisjoint(map(_plain, header))

    def for_model(self, manifest: Manifest) -> "Columns":
        return replace(
            self,
            separator=None if self.is_single else self.separator or manifest.label_separator,
            remembered_text=manifest.text_columns,
            remembered_label=manifest.label_column,
            known_labels=manifest.labels,
            is_multi=manifest.task == "multi-label",
        )

    def recognise(self, row: Sequence[str]) -> int:
        """How much a row looks like the header. From `SURELY_HEADER` up, it is not data."""
        names = set(map(_plain, row))
        roles = (
            ((*self.text, *self.remembered_text), _TEXT_NAMES),
            ((*self.named_labels, self.remembered_label), _LABEL_NAMES),
        )
        score = 0
        for given, (best, *others) in roles:
            if names & best.union(_plain(name) for name in given if name):
                score += SURELY_HEADER
            elif any(names & group for group in others):
                score += 1
        return score

    def find_text(self, header: Sequence[str], where: str) -> list[int]:
        found = self._find(header, where, "text", self.text, self.remembered_text)
        if not found:
            raise _cannot_tell(header, where, "text")
        return found

    def find_label(self, header: Sequence[str], where: str) -> int:
        named = self.named_labels
        remembered = [self.remembered_label] if self.remembered_label else []
        found = self._find(header, where, "label", named, remembered)
        if not found:
            raise _cannot_tell(header, where, "label")
        return found[0]

    def _find(
        self,
        header: Sequence[str],
        where: str,
        role: str,
        named: Sequence[str],
        remembered: Sequence[str],
    ) -> list[int]:
        plain = list(map(_plain, header))
        # A model that joined several columns would be misled by one of them alone.
        if not named and (len(remembered) > 1 or set(map(_plain, remembered)) <= set(plain)):
            named = remembered
        if named:
            return [_find_named(name, header, plain, where, role) for name in named]
        taken = set(map(_plain, self.named_labels if role == "text" else self.text))
        for group in _TEXT_NAMES if role == "text" else _LABEL_NAMES:
            if found := [at for at, name in enumerate(plain) if name in group - taken]:
                return found if len(found) == 1 else []
        return []


def _find_named(name: str, header: Sequence[str], plain: list[str], where: str, role: str) -> int:
    found = [at for at, each in enumerate(header) if each == name]
    found = found or [at for at, each in enumerate(plain) if each == _plain(name)]
    if len(found) > 1:
        raise DataError(
            f"{where} has {len(found)} columns named {quoted(name)}. Rename all but one."
        )
    if not found:
        raise DataError(
            f"{where} has no column {quoted(name)}; its columns are {listed(header)}. "
            f"Name one of them with --{role}-column."
        )
    return found[0]


def _cannot_tell(header: Sequence[str], where: str, role: str) -> DataError:
    return DataError(
        f"Cannot tell which column of {where} holds the {role}; its columns are {listed(header)}. "
        f"Name it with --{role}-column, or give the file a header row with a column '{role}'."
    )
