"""A progress bar on standard error, when that is a terminal."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from rich import progress
from rich.console import Console

Step = TypeVar("Step")


def track(steps: Sequence[Step], name: str) -> Iterable[Step]:
    console = Console(stderr=True)
    return progress.track(
        steps, name, console=console, transient=True, disable=not console.is_terminal
    )
