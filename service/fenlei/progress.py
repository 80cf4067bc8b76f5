"""Progress bars, which are shown when standard error is a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager


def track[Step](steps: Iterable[Step], name: str, total: float | None = None) -> Iterable[Step]:
    if not sys.stderr.isatty():
        return steps
    from rich import console, progress

    return progress.track(steps, name, total, console=console.Console(stderr=True), transient=True)


@contextmanager
def progress_bar(name: str, total: float) -> Iterator[Callable[[float], None]]:
    """Give a function that advances the bar, for work that is not one loop of equal steps."""
    from rich import console, progress

    terminal = console.Console(stderr=True)
    with progress.Progress(
        console=terminal, transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task(name, total=total)
        yield lambda amount: bar.advance(task, amount)
