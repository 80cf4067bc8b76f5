"""A progress bar on standard error, when that is a terminal."""

import sys
from collections.abc import Iterable
from typing import TypeVar

Step = TypeVar("Step")


def track(steps: Iterable[Step], name: str, total: float | None = None) -> Iterable[Step]:
    if not sys.stderr.isatty():
        return steps
    from rich import console, progress

    return progress.track(steps, name, total, console=console.Console(stderr=True), transient=True)
