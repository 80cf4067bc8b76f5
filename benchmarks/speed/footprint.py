"""How soon `fenlei serve` is ready, its memory, and its use of the CPU while idle."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import psutil

from benchmarks.helpers.bench import Bench, print_table, read
from benchmarks.serving.servers import serving
from fenlei.serving.reloader import DEMO_FOLDER

_IDLE_SECONDS = 3


def _build_large(data: Path, architecture: str, recipe: str, folder: Path) -> None:
    from benchmarks.helpers.untrained import write_untrained

    rows = read(data, "cnews", "train").take(range(1600))
    rows.texts[:2] = (
        "\n".join(read(data, name, "train").texts) for name in ("toutiao", "nlpcc2017")
    )
    write_untrained(rows, folder, architecture, recipe, max_words=100_000, min_chinese_count=1)


def footprint(bench: Bench) -> None:
    folders = {"the two demo models": DEMO_FOLDER}
    for name, recipe in (("blend", "default"), ("mwmpcnn", "default"), ("textcnn", "paper")):
        folder = folders[f"`{name}`, {recipe} size, 100,000 words"] = (
            bench.cache / f"speed_large_{name}"
        )
        if not folder.exists():
            bench.elsewhere.submit(_build_large, bench.data, name, recipe, folder).result()
    table = [["served", "ready, s", "MB once loaded", "idle, % of a core"]]
    for name, folder in folders.items():
        with serving(["fenlei", "serve", str(folder), "--device", bench.device]) as server:
            process = psutil.Process(server.pid)
            idle = process.cpu_percent(_IDLE_SECONDS)
            table.append(
                [
                    name,
                    f"{server.seconds_to_ready:.1f}",
                    f"{process.memory_info().rss / 1e6:.0f}",
                    f"{idle:.1f}",
                ]
            )
    print_table(*table)
    print(f"`fenlei --help` takes {median(_time_help() for _ in range(5)):.2f} s.\n")


def _time_help() -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "fenlei", "--help"], check=True, capture_output=True)
    return time.perf_counter() - started
