"""The options of a call to a classifier, and their validation against a model."""

from typing import NamedTuple, get_args

from fenlei.bundle import Job, Manifest
from fenlei.errors import listed, quoted
from fenlei.results import Offsets


class Options(NamedTuple):
    """What a caller wants for each text."""

    job: Job = "classify"
    top_k: int = 3
    min_score: float = 0
    thresholds: tuple[tuple[str, float], ...] = ()
    explain: str | None = None
    offsets: Offsets = "codepoints"
    matrix: bool = False

    def check(self, manifest: Manifest) -> None:
        if self.top_k < 1 or not 0 <= self.min_score <= 1:
            raise ValueError("top_k must be at least 1, and min_score from 0 to 1")
        if self.offsets not in _OFFSETS:
            raise ValueError(f"offsets must be 'codepoints' or 'utf16', not {self.offsets!r}")
        if self.matrix and not manifest.has_matrix:
            raise ValueError(
                "This model has no token-by-token matrix. Leave out 'matrix', or train at-doucnn."
            )
        if self.explain is not None:
            _check_label(self.explain, "explain", manifest)
        for label, threshold in self.thresholds:
            _check_label(label, "thresholds", manifest)
            if not 0 <= threshold <= 1:
                raise ValueError(f"'thresholds' must be from 0 to 1, not {threshold}.")


_OFFSETS = get_args(Offsets)


def _check_label(label: str, field: str, manifest: Manifest) -> None:
    if label not in manifest.labels:
        raise ValueError(
            f"The model has no label {quoted(label)}. Give '{field}' one of: "
            f"{listed(manifest.labels)}."
        )
