"""Speed with large files: reading them, `fenlei predict`, and large requests."""

import csv
import os
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import uvloop
import xlsxwriter

from benchmarks.helpers.bench import HEADLINES, Bench, print_table, read
from benchmarks.helpers.timing import time_python
from benchmarks.serving.load import Client, request
from benchmarks.serving.servers import serving
from fenlei import Classifier
from fenlei.tables.columns import Columns
from fenlei.tables.labelled import read_labelled

MILLION = 1_000_000


def time_predict(model: Path, file: Path, cores: list[int], device: str) -> tuple[float, float]:
    """Seconds, start-up included, and the first process's highest memory in MB."""
    command = [
        "taskset",
        "-c",
        ",".join(map(str, cores)),
        sys.executable,
        "-m",
        "fenlei",
        "predict",
    ]
    started, highest = time.perf_counter(), 0
    with psutil.Popen(
        [*command, model, file, "--out", file.with_name("out.csv"), "--device", device],
        stderr=subprocess.DEVNULL,
    ) as process:
        while process.poll() is None:
            highest = max(highest, process.memory_info().rss)
            time.sleep(0.1)
    if process.returncode:
        raise SystemExit("fenlei predict failed")
    return time.perf_counter() - started, highest / 1e6


def large_files(bench: Bench) -> None:
    source, (model, _) = read(bench.data, HEADLINES, "train"), bench.twins("textcnn", "default")
    rows = [
        ("text", "label"),
        *islice(
            cycle((t, label) for t, (label,) in zip(source.texts, source.label_sets, strict=True)),
            MILLION,
        ),
    ]
    table: list[list[object]] = [["", "seconds", "rows/s", "MB"]]

    def add(name: str, count: int, seconds: float, megabytes: float = 0) -> None:
        table.append([name, f"{seconds:.1f}", f"{count / seconds:,.0f}", round(megabytes) or ""])

    with TemporaryDirectory() as scratch:
        large, small, book = (
            Path(scratch, name) for name in ("large.csv", "small.csv", "small.xlsx")
        )
        for path, count in ((large, MILLION), (small, MILLION // 10)):
            with path.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows(rows[: count + 1])
        with xlsxwriter.Workbook(
            book, {"strings_to_formulas": False, "strings_to_urls": False}
        ) as written:
            sheet = written.add_worksheet()
            for at, row in enumerate(rows[: MILLION // 10 + 1]):
                sheet.write_row(at, 0, row)
        for name, path in {
            "reading a million CSV rows": large,
            "reading 100,000 xlsx rows": book,
        }.items():
            started = time.perf_counter()
            add(name, len(read_labelled(path, Columns()).texts), time.perf_counter() - started)
        del rows
        classifier = Classifier.load(model, bench.device, threads=1)
        rate = time_python(classifier.classify, source.texts * 4, 1000)["rate"]
        add("`Classifier`, batches of 1,000", 4 * len(source.texts), 4 * len(source.texts) / rate)
        for count, path, cores in (
            (MILLION // 10, small, 1),
            (MILLION, large, 1),
            (MILLION, large, 2),
        ):
            add(
                f"`predict`, {count:,} rows, {cores} core{'s' * (cores > 1)}",
                count,
                *time_predict(model, path, bench.cores[:cores], bench.device),
            )
    texts = source.texts[:2048]
    for cores in (1, 2):
        os.sched_setaffinity(0, bench.cores[:cores])
        with serving(["fenlei", "serve", str(model), "--device", bench.device]) as server:
            tally = uvloop.run(
                Client(server.port).repeat(request("/classify", {"texts": texts}), 1, 3)
            )
        add(
            f"`/classify`, 2,048 texts at a time, {cores} core{'s' * (cores > 1)}",
            len(texts) * tally.counts[200],
            sum(tally.waits[200]),
        )
    os.sched_setaffinity(0, bench.cores[:1])
    print_table(*table)
