"""Times an `mwmpcnn` model against the usual recipe, in turn, on one core. Needs Linux and wrk."""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from servers import serving
from timing import Figures, alternate, time_python
from usual_recipe import UsualClassifier, export_usual

from fenlei import Classifier
from fenlei.tables.columns import Columns
from fenlei.tables.labelled import read_labelled

HERE = Path(__file__).parent


def time_http(port: int, bodies: Path, connections: int, seconds: int, core: int) -> Figures:
    command = [
        *("taskset", "-c", str(core), "wrk", "-t1", f"-c{connections}", f"-d{seconds}s"),
        *("-s", str(HERE / "requests.lua"), f"http://127.0.0.1:{port}/classify", "--", str(bodies)),
    ]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    figures: Figures = json.loads(output.splitlines()[-1])
    if figures["failed"]:
        raise SystemExit(f"{figures['failed']} requests failed, so the timing is void")
    return figures


def print_row(what: str, ours: float, usual: float, lower_is_better: bool = False) -> None:
    ratio, digits = (usual / ours, 2) if lower_is_better else (ours / usual, 0)
    print(f"| {what} | {ours:,.{digits}f} | {usual:,.{digits}f} | {ratio:.1f}× |", flush=True)


def compare_python(model: Path, twin: Path, texts: list[str], rounds: int) -> None:
    classifiers = (Classifier.load(model, "cpu", threads=1), UsualClassifier(twin))
    for size in (1, 32, 1000):
        timers = [partial(time_python, each.classify, texts, size) for each in classifiers]
        ours, usual = alternate([*timers], rounds)
        print_row(f"Python, batches of {size:,}: texts/s", ours["rate"], usual["rate"])


def compare_http(
    model: Path, twin: Path, texts: list[str], rounds: int, seconds: int, load_core: int
) -> None:
    bodies = twin / "bodies.jsonl"
    lines = (json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts)
    bodies.write_text("".join(lines), "utf-8")
    plain = [
        *("uvicorn", "usual_recipe:create_app", "--factory", "--app-dir", str(HERE)),
        *("--http", "httptools", "--loop", "uvloop", "--no-access-log", "--log-level", "error"),
    ]
    with (
        serving(["fenlei", "serve", str(model), "--device", "cpu"], "/ready") as fenlei,
        serving(plain, "/openapi.json", USUAL_MODEL=str(twin)) as fastapi,
    ):
        for connections in (64, 1):
            timers = [
                partial(time_http, server.port, bodies, connections, seconds, load_core)
                for server in (fenlei, fastapi)
            ]
            ours, usual = alternate([*timers], rounds)
            what = f"HTTP, {connections} at once"
            print_row(f"{what}: requests/s", ours["rate"], usual["rate"])
            wait = "p99" if connections > 1 else "median"
            print_row(f"{what}: {wait}, ms", ours[f"{wait}_ms"], usual[f"{wait}_ms"], True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an mwmpcnn model")
    parser.add_argument("data", type=Path, help="a folder with test.tsv.gz")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=3, help="of each HTTP run")
    arguments = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2 or not shutil.which("wrk"):
        parser.error("it needs two cores and wrk (apt-get install wrk)")
    os.sched_setaffinity(0, cores[:1])  # The servers inherit it.
    texts = read_labelled(arguments.data / "test.tsv.gz", Columns()).texts
    with tempfile.TemporaryDirectory() as scratch:
        twin = Path(scratch)
        # In another process: with torch loaded, every garbage collection would take longer.
        with ProcessPoolExecutor(1) as exporter:
            exporter.submit(export_usual, arguments.model, twin).result()
        print("| | fenlei | usual recipe | ahead by |\n|---|---|---|---|")
        compare_python(arguments.model, twin, texts, arguments.rounds)
        compare_http(arguments.model, twin, texts, arguments.rounds, arguments.seconds, cores[1])


if __name__ == "__main__":
    main()
