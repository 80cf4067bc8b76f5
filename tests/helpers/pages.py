"""Reads and runs the docs' examples."""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.helpers.servers import run


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def shell(script, cwd, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = run("-ec", script, program=["sh"], cwd=cwd, PATH=path, no_proxy="*", **variables)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_shown(actual, shown):
    """The docs round numbers, and may leave fields out."""
    if isinstance(shown, dict):
        for name, value in shown.items():
            assert_shown(actual[name], value)
    elif isinstance(shown, list):
        for pair in zip(actual, shown, strict=True):
            assert_shown(*pair)
    else:
        assert actual == (pytest.approx(shown, abs=0.006) if isinstance(shown, float) else shown)
