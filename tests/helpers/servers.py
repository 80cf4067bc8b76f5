"""Runs the real command, and real servers on loopback."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

FENLEI = (sys.executable, "-m", "fenlei")
JSON_TYPE = "application/json; charset=utf-8"


def environment(**extra):
    return {name: v for name, v in os.environ.items() if not name.startswith("FENLEI_")} | extra


def run(*arguments, stdin="", cwd=None, program=FENLEI, **variables):
    return subprocess.run(
        [*program, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        cwd=cwd,
        env=environment(**variables),
        timeout=300,
    )


def assert_error(reply, status, code, *words):
    assert (reply.status_code, reply.headers["content-type"]) == (status, JSON_TYPE)
    ((name, error),) = reply.json().items()
    assert (name, list(error), error["code"]) == ("error", ["code", "message"], code)
    assert all(word in error["message"] for word in words), error


def assert_refused(done, *words):
    """A user's mistake gets one line that names it, and no traceback."""
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    assert done.stdout == ""
    line = done.stderr.splitlines()[-1]
    assert line.startswith("Error: ")
    assert all(word in line for word in words), line


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def running(*command, cwd=None, **variables):
    """Another program, for as long as the block lasts."""
    with subprocess.Popen(
        list(map(str, command)), cwd=cwd, env=environment(**variables)
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def metrics_of(text):
    """By name, less its prefix, and the label values in the order of their names."""
    return {
        (
            each.name.removeprefix("fenlei_"),
            *(v for _, v in sorted(each.labels.items())),
        ): each.value
        for family in text_string_to_metric_families(text)
        for each in family.samples
    }


class Server:
    def __init__(self, process, client, log):
        self.process, self.client, self._log = process, client, log
        self.port = client.base_url.port

    @property
    def log(self):
        return self._log.read_text("utf-8")

    def post(self, route, **fields):
        # json.dumps escapes a lone surrogate, as JavaScript does.
        return self.client.post(route, content=json.dumps(fields))

    def ask(self, route, **fields):
        reply = self.post(route, **fields)
        assert reply.status_code == 200, reply.text
        return reply.json()


@contextmanager
def serving(*arguments, cwd=None, program=FENLEI, patience=120, **variables):
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch) / "log"
        with (
            log.open("wb") as output,
            subprocess.Popen(
                [*program, "serve", *map(str, arguments)],
                stderr=output,
                cwd=cwd or scratch,
                env=environment(**{"FENLEI_PORT": "0", "FENLEI_STOP_DELAY": "0"} | variables),
            ) as process,
        ):
            try:
                url = _wait_until_ready(process, log, patience)
                with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                    yield Server(process, client, log)
            finally:
                process.terminate()


def _wait_until_ready(process, log, patience):
    deadline = time.monotonic() + patience
    while not (ready := re.search(r"Ready at ([^\s\"]+)[\n\"]", log.read_text("utf-8"))):
        assert process.poll() is None and time.monotonic() < deadline, log.read_text("utf-8")
        time.sleep(0.02)
    return ready.group(1)
