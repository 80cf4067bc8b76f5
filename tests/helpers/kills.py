"""Kills a process just before any one of its changes to the file system."""

import multiprocessing
import os
import signal
import sys
from itertools import count

from fenlei.bundle import read_model
from fenlei.promotion import swap_in
from fenlei.saving import reserve_destination

_CHANGES = {"os.link", "os.rename", "os.mkdir"}


def swap(new, live):
    """What `fenlei promote` does once the gate has passed."""
    with reserve_destination(live, overwrite=True):
        return swap_in(read_model(new), read_model(live), live)


def _run_until(step, function, arguments):
    steps = count()

    def kill(event, details):
        removes = event == "os.remove" and os.path.lexists(details[0])
        if (removes or event in _CHANGES) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(kill)
    function(*arguments)
    os._exit(0)


def is_killed_at(step, function, *arguments):
    """Runs the function in a new process, and returns False if it had fewer steps."""
    context = multiprocessing.get_context("fork")
    process = context.Process(target=_run_until, args=(step, function, arguments))
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0
