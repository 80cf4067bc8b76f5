"""Spreads a long job over processes, since tokenizing keeps one interpreter busy."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context, parent_process
from pathlib import Path

from fenlei.classifier import Classifier
from fenlei.errors import FenleiError, ModelError, quoted

type Work[Made] = Callable[[Classifier, list[str]], Made]

# Classifying this many characters takes about as long as starting a worker process.
_CHARACTERS_BEFORE_WORKERS = 1_500_000
_MOST_PROCESSES = 4  # Each process holds a copy of the model.


def map_in_order[Made, Kept](
    work: Work[Made], model: Classifier, jobs: Iterable[tuple[Kept, list[str]]], cores: int
) -> Iterator[tuple[Kept, Made]]:
    """Apply `work`, which must be picklable, to each job's texts, holding few jobs in memory."""
    jobs, characters = iter(jobs), 0
    # A transformer's time is spent in the engine, whose own threads use every core.
    gains_by_processes = cores > 1 and model.device == "cpu" and not model.has_transformer
    for kept, texts in jobs:
        yield kept, work(model, texts)
        characters += sum(map(len, texts))
        if characters > _CHARACTERS_BEFORE_WORKERS and gains_by_processes:
            yield from _in_processes(work, model, jobs, min(cores, _MOST_PROCESSES))


def _in_processes[Made, Kept](
    work: Work[Made], model: Classifier, jobs: Iterator[tuple[Kept, list[str]]], count: int
) -> Iterator[tuple[Kept, Made]]:
    started: deque[tuple[Kept, Future[Made]]] = deque()
    with ProcessPoolExecutor(count, get_context("spawn"), _start_worker) as pool:
        try:
            for kept, texts in jobs:
                future = pool.submit(_run_in_worker, work, model.folder, model.version, texts)
                started.append((kept, future))
                if len(started) > 2 * count:
                    kept, future = started.popleft()
                    yield kept, future.result()
            yield from ((kept, future.result()) for kept, future in started)
        except BrokenExecutor as error:
            raise FenleiError(
                "A worker process died, perhaps because memory ran out. Add --threads 1."
            ) from error


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A parent that gets SIGKILL cannot stop its workers, so each one watches it."""
    if parent := parent_process():
        parent.join()
        os._exit(1)


def _run_in_worker[Made](work: Work[Made], folder: Path, version: str, texts: list[str]) -> Made:
    if (model := _load(folder)).version != version:
        raise ModelError(f"The model in {quoted(folder)} changed during the run. Run this again.")
    return work(model, texts)


@cache
def _load(folder: Path) -> Classifier:
    return Classifier.load(folder, "cpu", threads=1)
