"""Runs jobs side by side and keeps each result, so that a benchmark goes on where it stopped."""

import json
import traceback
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
    done, failed = read_results(path), []
    # Each job gets a new process, but the slow imports are done once.
    context = get_context("forkserver")
    context.set_forkserver_preload(["fenlei_training.pipeline", "torch._dynamo"])
    with ProcessPoolExecutor(workers, context, max_tasks_per_child=1) as pool:
        started = {
            pool.submit(_on_one_thread, job): key for key, job in jobs.items() if key not in done
        }
        for finished in as_completed(started):
            if error := finished.exception():  # The other jobs' results must still be kept.
                traceback.print_exception(error)
                failed.append(started[finished])
                continue
            with path.open("a", encoding="utf-8") as file:
                print(json.dumps({"run": started[finished], **finished.result()}), file=file)
    if failed:
        raise SystemExit(f"These runs failed: {', '.join(failed)}")
