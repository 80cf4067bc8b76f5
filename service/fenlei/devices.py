"""Opens an ONNX graph on the CPU or on CUDA, and never changes device unseen."""

import io
import logging
import shutil
import subprocess
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path

import onnxruntime

from fenlei.bundle import Device
from fenlei.errors import DeviceError

logger = logging.getLogger(__name__)

_CUDA = "CUDAExecutionProvider"
# TF32 would make an answer depend on its batch, and the default search is slow for new shapes.
_CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
_FATAL_ONLY = 4


@cache
def has_nvidia_gpu() -> bool:
    program = shutil.which("nvidia-smi")
    if program is None:
        return False
    try:
        return subprocess.run([program, "-L"], capture_output=True, timeout=30).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


def open_session(
    graph: Path, weights: Path, device: Device, options: onnxruntime.SessionOptions | None = None
) -> onnxruntime.InferenceSession:
    # Failures reach the user as our own one-line errors, not as pages of C++ log.
    onnxruntime.set_default_logger_severity(_FATAL_ONLY)
    options = options or onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    # The engine's own threads take a batch each, which scales better than sharing every operator.
    options.intra_op_num_threads = 1
    # From memory: a mapped file would crash the process if it were overwritten in place.
    content = weights.read_bytes()
    options.add_external_initializers_from_files_in_memory(
        [weights.name], [content], [len(content)]
    )
    # It would keep a plan for every shape of batch that it has seen.
    options.enable_mem_pattern = False
    providers: list[object] = ["CPUExecutionProvider"]
    if device == "cuda":
        _load_cuda_libraries()
        providers.insert(0, (_CUDA, _CUDA_OPTIONS))
    # By path, so that ONNX Runtime confines any other weights to the model's folder.
    session = onnxruntime.InferenceSession(str(graph), options, providers, enable_fallback=False)
    session.disable_fallback()
    if device == "cuda" and _CUDA not in session.get_providers():
        raise DeviceError("NVIDIA's CUDA 13 and cuDNN 9 libraries did not load")
    return session


@cache
def _load_cuda_libraries() -> None:
    if _CUDA not in onnxruntime.get_available_providers():
        raise DeviceError("the installed onnxruntime is the CPU-only build")
    with redirect_stdout(io.StringIO()) as printed:
        onnxruntime.preload_dlls()
    logger.debug("%s", printed.getvalue())


def explain_cuda_failure(error: Exception) -> str:
    if not has_nvidia_gpu():
        return "nvidia-smi finds no NVIDIA GPU. Install its driver, or give the container the GPU"
    command = f'pip install "onnxruntime-gpu[cuda,cudnn]=={onnxruntime.__version__}"'
    if _CUDA not in onnxruntime.get_available_providers():
        command = f"pip uninstall -y onnxruntime && {command}"
    cause = " ".join(str(error).split())[:300]
    return f"{cause}. With a driver of version 580 or later, run: {command}"
