"""Counts the CPU cores that this process may use."""

import os
import sys
from contextlib import suppress
from pathlib import Path

# These files hold the CPU quota and its period, in cgroup v2 and v1.
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Respect a container's CPU limit. ONNX Runtime and torch count the host's cores instead."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # The file is missing, or the quota is "max".
            fields = " ".join((cgroup / name).read_text("utf-8") for name in names).split()
            quota, period = map(int, fields)
            if quota > 0:
                cores = min(cores, max(1, quota // period))
    return cores
