"""Runs jobs side by side and keeps each result, so that a benchmark goes on where it stopped."""

import json
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

Results = dict[str, dict[str, Any]]


def read_results(path: Path) -> Results:
    lines = path.read_bytes().splitlines() if path.exists() else []
    return {each["run"]: each for each in map(json.loads, lines)}


def _on_one_thread(job: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    with threadpool_limits(1):
        return job()


def run_missing(jobs: Mapping[str, Callable[[], dict[str, Any]]], path: Path, workers: int) -> None:
    done = read_results(path)
    with ProcessPoolExecutor(workers, get_context("spawn"), max_tasks_per_child=1) as pool:
        started = {
            pool.submit(_on_one_thread, job): key for key, job in jobs.items() if key not in done
        }
        for finished in as_completed(started):
            with path.open("a", encoding="utf-8") as file:
                print(json.dumps({"run": started[finished], **finished.result()}), file=file)
