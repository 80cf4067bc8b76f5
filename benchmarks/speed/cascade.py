"""Times the default model over HTTP and through `predict`. It needs two quiet cores and wrk.

The cascades are those that accuracy/default_model.py leaves in its cache.
"""

import argparse
import asyncio
import csv
import os
import random
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import geometric_mean

import psutil
import uvloop

from benchmarks.accuracy.default_model import PEER_SETS, Run
from benchmarks.helpers.bench import Bench, print_table
from benchmarks.helpers.timing import Figures, alternate
from benchmarks.serving.load import Client, Tally, request
from benchmarks.serving.servers import Server, serving
from benchmarks.speed.encoders import untrained_models
from benchmarks.speed.files import time_predict
from benchmarks.speed.http import MOSEC, time_http, write_bodies
from fenlei import Classifier

_SECONDS, _RATE_SECONDS = 3, 6
_PREDICTED_ROWS = (2000, 20_000)


def _time_and_drain(
    server: Server, route: str, connections: int, bodies: Path, core: int
) -> Figures:
    url, process = f"http://127.0.0.1:{server.port}{route}", psutil.Process(server.pid)
    figures = time_http(url, bodies, connections, core, _RATE_SECONDS)
    while any(each.cpu_percent(0.1) > 20 for each in (process, *process.children(recursive=True))):
        pass  # Its unfinished work would slow the next contestant.
    return figures


def over_http(bench: Bench, name: str, folder: Path, texts: list[str], runtime: str) -> Figures:
    bodies, core = write_bodies(texts, bench.cache / "bodies.jsonl"), bench.cores[1]
    _, peer = untrained_models(bench.data, name, bench.cache)
    fenlei = ["fenlei", "serve", str(folder), "--device", "cpu"]
    variables = {"PEER_MODEL": str(peer), "PEER_DEVICE": "cpu", "PEER_RUNTIME": runtime}
    # Both may let a request wait for long, so that neither refuses any.
    with (
        serving([*fenlei, "--max-wait", "10"]) as ours,
        serving([*MOSEC, "--timeout", "10000"], **variables) as theirs,
    ):
        loads = [(ours, "/classify", 64), (ours, "/attention", 16), (theirs, "/classify", 64)]
        timers = [partial(_time_and_drain, *each, bodies, core) for each in loads]
        classify, attention, mosec = (each["rate"] for each in alternate(timers, bench.rounds))
        found = {"ready, s": ours.seconds_to_ready}
        found["MB"] = psutil.Process(ours.pid).memory_info().rss / 1e6
    found |= {"/classify": classify, "mosec": mosec, "/classify over mosec": classify / mosec}
    found |= {"/attention": attention, "/attention over /classify": attention / classify}
    with serving(fenlei) as ours:
        os.sched_setaffinity(0, [core])
        found |= uvloop.run(_beside_a_full_transformer(ours, folder, texts))
        os.sched_setaffinity(0, bench.cores[:1])
    return found


async def _beside_a_full_transformer(server: Server, folder: Path, texts: list[str]) -> Figures:
    """16 callers send a text that blend answers, and 64 a text that is sent on."""
    results = Classifier.load(folder, "cpu").classify(texts[:200])
    by_stage = {each.stage: text for text, each in zip(texts, results, strict=False)}
    sure, _ = await asyncio.gather(
        *(
            Client(server.port).repeat(request("/classify", {"text": by_stage[stage]}), *load)
            for stage, load in (("blend", (16, _SECONDS, 0.01)), ("transformer", (64, _SECONDS)))
        )
    )
    return {
        "p99 of blend's texts, ms": sure.percentile_ms(200, 0.99),
        "refused, %": 100 * sure.counts[429] / sure.counts.total(),
    }


def on_two_cores(bench: Bench, folder: Path, texts: list[str]) -> Figures:
    async def batches(server: Server) -> Tally:
        content = request("/classify", {"texts": texts[:128]})
        return await Client(server.port).repeat(content, 4, _SECONDS)

    rates = []
    for cores in (1, 2):
        os.sched_setaffinity(0, bench.cores[:cores])
        with serving(["fenlei", "serve", str(folder), "--device", "cpu"]) as server:
            tally = uvloop.run(batches(server))
        rates.append(tally.counts[200] / sum(tally.waits[200]))
    os.sched_setaffinity(0, bench.cores[:1])
    return {"HTTP batches, two cores over one": rates[1] / rates[0]}


def through_predict(bench: Bench, folder: Path, texts: list[str]) -> None:
    table = [["`predict`", "seconds", "rows/s", "MB"]]
    for count, cores in ((_PREDICTED_ROWS[0], 1), *((_PREDICTED_ROWS[1], n) for n in (1, 2))):
        with (path := bench.cache / "rows.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(zip(["text", *islice(cycle(texts), count)]))
        seconds, megabytes = time_predict(folder, path, bench.cores[:cores], "cpu")
        cells = (f"{seconds:.1f}", f"{count / seconds:,.0f}", f"{megabytes:.0f}")
        table.append([f"{count:,} rows, {cores} core{'s' * (cores > 1)}", *cells])
    print_table(*table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of data sets")
    parser.add_argument("--cache", type=Path, default=Path(__file__).parents[1] / ".cache")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--runtime", default="onnx", help="the fastest in speed/encoders.py")
    arguments = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[:1])
    os.environ["OMP_NUM_THREADS"] = "1"
    bench = Bench(arguments.data, arguments.cache.resolve(), "cpu", arguments.rounds, cores)
    sets = []
    for name in PEER_SETS:
        folder, every = bench.cache / Run("cascade", name).key, bench.texts(name)
        texts = random.Random(0).sample(every, len(every))
        sets.append(over_http(bench, name, folder, texts, arguments.runtime))
        sets[-1] |= on_two_cores(bench, folder, texts)
    rows = [["", *PEER_SETS, "geometric mean"]]
    for title in sets[0]:
        values = [each[title] for each in sets]
        values.append(geometric_mean(values) if all(values) else 0)
        rows.append([title, *(f"{each:,.0f}" if each > 30 else f"{each:.2f}" for each in values)])
    print_table(*rows)
    through_predict(bench, folder, texts)


if __name__ == "__main__":
    main()
