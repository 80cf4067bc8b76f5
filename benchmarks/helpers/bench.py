"""What the parts of the speed benchmark share: the data, the models, and the table."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from multiprocessing import get_context
from pathlib import Path

from fenlei.tables.columns import Columns
from fenlei.tables.labelled import Labelled, read_labelled

HEADLINES = "toutiao"
# Enough for a vocabulary of the usual size.
_CHARACTERS_FOR_WORDS = 1_200_000


@cache
def read(data: Path, name: str, split: str) -> Labelled:
    return read_labelled(data / name / f"{split}.tsv.gz", Columns())


def _build(data: Path, name: str, architecture: str, recipe: str, folder: Path) -> None:
    from benchmarks.helpers.untrained import write_untrained
    from benchmarks.peers.usual_networks import export_twin

    rows = read(data, name, "train")
    count = len(rows.texts) * _CHARACTERS_FOR_WORDS // sum(map(len, rows.texts))
    write_untrained(
        rows.take(range(min(count, len(rows.texts)))), folder / "ours", architecture, recipe
    )
    export_twin(folder / "ours", folder / "usual")


@dataclass
class Bench:
    data: Path
    cache: Path
    device: str
    rounds: int
    cores: list[int]
    # For the chart: how far ahead, by what was measured.
    ratios: dict[str, float] = field(default_factory=dict)
    # What needs torch runs there: with it loaded, every garbage collection here would take longer.
    elsewhere: ProcessPoolExecutor = field(
        default_factory=lambda: ProcessPoolExecutor(1, get_context("spawn"))
    )

    def texts(self, name: str = HEADLINES) -> list[str]:
        return read(self.data, name, "test").texts

    def twins(self, architecture: str, recipe: str, name: str = HEADLINES) -> tuple[Path, Path]:
        """A fenlei model, and the same network for the usual recipe."""
        folder = self.cache / f"speed_{architecture}_{recipe}_{name}"
        if not (folder / "usual/names.json").exists():
            self.elsewhere.submit(_build, self.data, name, architecture, recipe, folder).result()
        return folder / "ours", folder / "usual"


def print_table(*rows: list[object]) -> None:
    header, *body = (f"| {' | '.join(map(str, row))} |" for row in rows)
    print(header, "|---" * len(rows[0]) + "|", *body, "", sep="\n", flush=True)
