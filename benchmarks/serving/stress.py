"""A real server under overload, floods and model swaps. It needs Linux and two quiet cores."""

import argparse
import asyncio
import json
import os
import random
import shutil
import time
from collections.abc import Awaitable
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import uvloop

from benchmarks.helpers.bench import Bench
from benchmarks.serving.load import Client, Tally, request
from benchmarks.serving.servers import Server, serving
from benchmarks.speed.http import time_http
from fenlei import Classifier
from fenlei.serving.reloader import DEMO_FOLDER

HEALTH = request("/health")


def megabytes(server: Server) -> float:
    return psutil.Process(server.pid).memory_info().rss / 1e6


async def watched(server: Server, load: Awaitable[Tally]) -> Tally:
    """Prints what the load does to /health and to memory."""
    task, client, health = asyncio.ensure_future(load), Client(server.port), Tally()
    before = highest = megabytes(server)
    while not task.done():
        await client.send(HEALTH, health)
        highest = max(highest, megabytes(server))
        await asyncio.sleep(0.05)
    print(f"  /health: {health}; memory grew by {highest - before:.0f} MB")
    return task.result()


async def rate(server: Server, bench: Bench, root: Path, scale: float) -> None:
    """CPU time depends far less than the rate on what else the machine is doing."""
    process, texts, bodies = psutil.Process(server.pid), bench.texts()[:6400], root / ".bodies"
    cases = (
        ("/classify", 1, 64),
        ("/classify", 1, 1),
        ("/classify", 32, 16),
        ("/attention", 1, 64),
    )
    for path, size, connections in cases:
        fields = (
            {"texts": texts[at : at + size]} if size > 1 else {"text": texts[at]}
            for at in range(0, len(texts), size)
        )
        lines = (json.dumps(each, ensure_ascii=False) + "\n" for each in fields)
        bodies.write_text("".join(lines), "utf-8")
        started, used = time.perf_counter(), sum(process.cpu_times()[:2])
        url = f"http://127.0.0.1:{server.port}{path}"
        figures = time_http(url, bodies, connections, bench.cores[1])
        load = (sum(process.cpu_times()[:2]) - used) / (time.perf_counter() - started)
        print(
            f"{path}, {size} a request, {connections} at once: {figures['rate']:,.0f} requests/s, "
            f"p99 {figures['p99_ms']:.1f} ms, {1e6 * load / figures['rate']:.0f} µs of CPU each"
        )


async def overload(server: Server, bench: Bench, root: Path, scale: float) -> None:
    for size, duration in ((512, 60 * scale), (32, max(5, 10 * scale))):
        client, content = Client(server.port), request("/classify", {"texts": bench.texts()[:size]})
        peak = (await client.repeat(content, 8, 3)).counts[200] / 3
        print(f"10× the peak of {peak:,.0f} requests/s of {size} headlines, for {duration:.0f} s")
        started = time.perf_counter()
        tally = await watched(server, client.offer(content, 10 * peak, duration))
        elapsed = time.perf_counter() - started
        print(
            f"  {tally}\n  served {tally.counts[200] / elapsed / peak:.0%} of the peak; "
            f"drained in {elapsed - duration:.2f} s"
        )
        print(f"  then: {await client.repeat(content, 1, 1)}")


async def flood(server: Server, bench: Bench, root: Path, scale: float) -> None:
    text = "".join(bench.texts("cnews"))[:100_000]
    for path, model in (("/classify", "fast"), ("/attention", "slow")):
        print(f"300 connections, each sending 100,000 characters to {path} of the {model} model")
        load = Client(server.port).repeat(request(path, {"text": text, "model": model}), 300, 8)
        print(f"  {await watched(server, load)}")


async def neighbours(server: Server, bench: Bench, root: Path, scale: float) -> None:
    text = "".join(bench.texts("cnews"))[:100_000]
    heavy = {
        "long texts": request("/classify", {"text": text}),
        "long texts for /attention": request("/attention", {"text": text}),
        "batches of 2,048": request("/classify", {"texts": bench.texts()[:2048]}),
        "a slow model's batches": request(
            "/classify", {"texts": bench.texts()[:48], "model": "slow"}
        ),
    }
    for name, content in heavy.items():
        short = Client(server.port).repeat(request("/classify", {"text": bench.texts()[0]}), 16, 4)
        tallies = await asyncio.gather(short, Client(server.port).repeat(content, 4, 4))
        print(
            f"16 callers with short texts, beside 4 with {name}\n"
            f"  short: {tallies[0]}\n  heavy: {tallies[1]}"
        )


async def soak(server: Server, bench: Bench, root: Path, scale: float) -> None:
    swaps = max(10, int(10 * scale) * 10)
    sources, texts = (
        [DEMO_FOLDER / "papers-zh", bench.twins("cnnsvm", "default")[0]],
        bench.texts()[:2000],
    )
    models = [Classifier.load(each, "cpu") for each in sources]
    expected = {each.version: [result.score for result in each.classify(texts)] for each in models}
    client, tally, chooser, wrong, memory = Client(server.port), Tally(), random.Random(0), [], []
    cases = []
    for _ in range(5000):
        rows = chooser.sample(range(len(texts)), chooser.choices([1, 3, 100], [900, 97, 3])[0])
        field = chooser.choices(["texts", "txts"], [49, 1])[0]
        path = chooser.choices(["/classify", "/attention"], [9, 1])[0]
        cases.append(
            (
                request(path, {field: [texts[at] for at in rows], "model": "live"}),
                field == "texts",
                rows,
            )
        )

    async def swap() -> None:
        for number in range(swaps + 1):
            await asyncio.to_thread(models[number % 2].save, root / "live", overwrite=True)
            probe, version = (
                request("/classify", {"text": "", "model": "live"}),
                models[number % 2].version,
            )
            while version.encode() not in (await client.send(probe, Tally()))[1]:
                await asyncio.sleep(0.05)
            has_model.set()
            await asyncio.sleep(0.6)
            memory.append(megabytes(server))

    async def call() -> None:
        await has_model.wait()
        while not swapping.done() or sum(map(len, tally.waits.values())) < 1_000_000 * scale:
            content, is_good, rows = chooser.choice(cases)
            status, body = await client.send(content, tally)
            reply = json.loads(body) if status == 200 else {"version": "", "results": []}
            scores = (
                expected[reply["version"]][at] - each["score"]
                for at, each in zip(rows, reply["results"], strict=True)
            )
            if status != (200 if is_good else 422) or (is_good and max(map(abs, scores)) > 1e-5):
                wrong.append(status)

    has_model, swapping = asyncio.Event(), asyncio.ensure_future(swap())
    await asyncio.gather(swapping, *(call() for _ in range(64)))
    tenths = ", ".join(
        f"{min(memory[at : at + swaps // 10]):.0f}" for at in range(0, swaps, swaps // 10)
    )
    print(
        f"Mixed requests with {swaps} swaps\n  {tally}\n  wrong or crossed: {len(wrong)}\n"
        f"  MB, the least in each tenth: {tenths}"
    )


EVENTS = {each.__name__: each for each in (rate, overload, flood, neighbours, soak)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with toutiao and cnews")
    parser.add_argument("--only", nargs="+", choices=EVENTS, default=list(EVENTS))
    parser.add_argument("--scale", type=float, default=1, help="shortens overload and soak")
    parser.add_argument("--source", default=Path(__file__).parents[2], help="the checkout to serve")
    parser.add_argument("--cache", type=Path, default=Path(__file__).parents[1] / ".cache")
    parser.add_argument("--model", default=DEMO_FOLDER / "papers-zh", help="the default model")
    arguments = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    bench = Bench(arguments.data, arguments.cache, "cpu", 1, cores)
    with TemporaryDirectory() as scratch:
        root = Path(scratch)
        shutil.copytree(arguments.model, root / "fast")
        shutil.copytree(bench.twins("at-doucnn", "default")[0], root / "slow")
        for name in arguments.only:
            os.sched_setaffinity(0, cores[:1])
            with serving(
                ["fenlei", "serve", scratch, "--default-model", "fast", "--device", "cpu"],
                PYTHONPATH=f"{arguments.source}/service:{arguments.source}/training",
            ) as server:
                os.sched_setaffinity(0, cores[1:])
                uvloop.run(EVENTS[name](server, bench, root, arguments.scale))


if __name__ == "__main__":
    main()
