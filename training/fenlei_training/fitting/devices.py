"""Chooses the device that training runs on, and explains its failures."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from fenlei.errors import DeviceError
from fenlei.inference.devices import check_device, explain_cuda_failure, has_nvidia_gpu

logger = logging.getLogger(__name__)

_INSTALL_TORCH = "Install a CUDA build of torch; pytorch.org gives the command"
# Only torch's own allocator raises OutOfMemoryError. CUDA's libraries raise a RuntimeError.
_OUT_OF_MEMORY = ("out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED")


def choose_device(asked: str) -> torch.device:
    """CUDA counts as working only once an operation has run on it."""
    check_device(asked)
    if asked == "cpu":
        return torch.device("cpu")
    try:
        _try_cuda()
    except Exception as error:  # A build without CUDA raises an AssertionError.
        reason = explain_cuda_failure(error, _INSTALL_TORCH)
        if asked == "cuda":
            raise DeviceError(f"CUDA cannot be used: {reason} (or use --device cpu)") from error
        if has_nvidia_gpu():
            logger.warning("Training on the CPU, although there is a GPU: %s", reason)
        return torch.device("cpu")
    return torch.device("cuda")


def _try_cuda() -> None:
    """`torch.cuda.is_available()` is true even for a card that this build has no kernels for."""
    square = torch.ones(2, 2, device="cuda")
    (square @ square).sum().item()


@contextmanager
def explaining_out_of_memory() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        is_named = any(sign in str(error) for sign in _OUT_OF_MEMORY)
        if not (is_named or isinstance(error, torch.OutOfMemoryError)):
            raise
        raise DeviceError(
            "The GPU ran out of memory during training. Stop other programs on it, which "
            "nvidia-smi lists, or train with --device cpu."
        ) from error
