"""Speed over HTTP: each server with all its processes on one core, and wrk on another."""

import json
import subprocess
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.helpers.bench import Bench, print_table
from benchmarks.helpers.timing import Figures, alternate
from benchmarks.serving.servers import serving

HERE = Path(__file__).parent
_UVICORN = ["--http", "httptools", "--loop", "uvloop", "--no-access-log", "--log-level", "error"]
_FASTAPI = ["uvicorn", "benchmarks.peers.fastapi_app:app", *_UVICORN]
_BARE = ["uvicorn", "benchmarks.peers.bare_app:app", *_UVICORN]
MOSEC = ["benchmarks.peers.mosec_app", "--address", "127.0.0.1", "--log-level", "error"]


def write_bodies(texts: list[str], path: Path) -> Path:
    lines = (json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts)
    path.write_text("".join(lines), "utf-8")
    return path


def time_http(url: str, bodies: Path, connections: int, core: int, seconds: int = 2) -> Figures:
    command = [
        *("taskset", "-c", str(core), "wrk", "-t1", f"-c{connections}", f"-d{seconds}s"),
        *("--timeout", "10s"),
        *("-s", str(HERE / "requests.lua"), url, "--", str(bodies)),
    ]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    figures: Figures = json.loads(output.splitlines()[-1])
    if figures["failed"]:
        raise SystemExit(f"{figures['failed']} requests to {url} failed, so the timing is void")
    return figures


def against_servers(bench: Bench) -> None:
    bodies = write_bodies(bench.texts(), bench.cache / "bodies.jsonl")
    for recipe in ("default", "paper"):
        ours, usual = map(str, bench.twins("textcnn", recipe))
        commands = {
            "fenlei": (["fenlei", "serve", ours, "--device", bench.device], ""),
            "FastAPI, usual recipe": (_FASTAPI, usual),
            "mosec, usual recipe": (MOSEC, usual),
            "mosec, our `Classifier`": (MOSEC, ours),
            "bare ASGI app, our `Classifier`": (_BARE, ours),
        }
        with ExitStack() as running:
            urls = {}
            for name, (command, model) in commands.items():
                server = running.enter_context(
                    serving(command, PEER_MODEL=model, PEER_DEVICE=bench.device)
                )
                urls[name] = f"http://127.0.0.1:{server.port}/classify"
            urls["fenlei, `/attention`"] = urls["fenlei"].replace("classify", "attention")
            crowd, lone = (
                alternate(
                    [
                        partial(time_http, url, bodies, count, bench.cores[1])
                        for url in urls.values()
                    ],
                    bench.rounds,
                )
                for count in (64, 1)
            )
        table = [
            [
                f"`textcnn`, {recipe} size",
                "64 at once: requests/s",
                "fenlei is ahead",
                "p99, ms",
                "1 at once: median, ms",
            ]
        ]
        for name, many, one in zip(urls, crowd, lone, strict=True):
            ratio = crowd[0]["rate"] / many["rate"]
            if recipe == "default" and "usual" in name:
                bench.ratios[f"textcnn over HTTP, against {name}"] = ratio
            table.append(
                [
                    name,
                    f"{many['rate']:,.0f}",
                    f"{ratio:.1f}×",
                    f"{many['p99_ms']:.1f}",
                    f"{one['median_ms']:.2f}",
                ]
            )
        print_table(*table)
