"""Marks for tests that depend on whether there is a GPU."""

import pytest

from fenlei.inference.devices import has_nvidia_gpu

without_gpu = pytest.mark.skipif(has_nvidia_gpu(), reason="needs a machine with no NVIDIA GPU")
# Running a GPU test on the CPU too keeps it working where there is no GPU.
on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
)
