"""Opens an ONNX graph on the CPU or on CUDA, and never changes device unseen."""

import io
import logging
import re
import shutil
import subprocess
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path

import onnxruntime

from fenlei.bundle import Device
from fenlei.errors import DeviceError, SettingError, quoted

logger = logging.getLogger(__name__)

_CUDA = "CUDAExecutionProvider"
# TF32 would make an answer depend on its batch, and the default search is slow for new shapes.
_CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
_FATAL_ONLY = 4

# ONNX Runtime puts the cause after a long C++ signature, and the host's name after the cause.
_CAUSE = re.compile(r"(?:CU[A-Z]+ (?:failure|error|out of)|Failed to (?:allocate|load))[^;\n]*")
_LONGEST_CAUSE = 300
_MISSING_LIBRARIES = re.compile(
    r"did not load|CPU-only|not compiled with|cannot open shared|load ?library|undefined symbol"
    r"|sublibrary|version incompatibility",
    re.IGNORECASE,
)
# The first pattern that the cause matches gives the remedy.
_REMEDIES = {
    r"out of memory|failed to allocate|alloc(ation)?_failed|resource allocation failed": (
        "The GPU has too little free memory: stop other programs on it, which nvidia-smi lists"
    ),
    r"no kernel image|arch_mismatch|architectural feature|invalid device function": (
        "This card is not supported: use one of compute capability 7.5 to 9.0, or 12.0"
    ),
    r"no CUDA.(capable|GPUs)|busy or unavailable": (
        "The GPU is hidden or in use: check CUDA_VISIBLE_DEVICES and the output of nvidia-smi"
    ),
    r"driver|libcuda\.so|forward compatibility": "Install NVIDIA's driver, version 580 or later",
}


def check_device(name: str) -> None:
    if name not in ("auto", "cuda", "cpu"):
        raise SettingError(f"The device must be auto, cuda or cpu, not {quoted(name)}.")


@cache
def has_nvidia_gpu() -> bool:
    program = shutil.which("nvidia-smi")
    if program is None:
        return False
    try:
        return subprocess.run([program, "-L"], capture_output=True, timeout=30).returncode == 0
    except OSError, subprocess.TimeoutExpired:
        return False


def open_session(
    graph: Path,
    weights: Path,
    device: Device,
    options: onnxruntime.SessionOptions | None = None,
    is_int8: bool = False,
    plan_memory: bool = False,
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
    # A plan saves an allocation for each node, but can double the memory of a large run.
    options.enable_mem_pattern = plan_memory
    providers: list[object] = ["CPUExecutionProvider"]
    if device == "cuda":
        _load_cuda_libraries()
        providers.insert(0, (_CUDA, _CUDA_OPTIONS))
    elif is_int8:
        # Fusions would differ between a model's graphs, and int8 magnifies the least difference.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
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


def explain_cuda_failure(error: Exception, libraries_remedy: str | None = None) -> str:
    """The cause and its remedy. Missing libraries are ONNX Runtime's, unless a remedy is given."""
    if not has_nvidia_gpu():
        return "nvidia-smi finds no NVIDIA GPU. Install its driver, or give the container the GPU"
    found = _CAUSE.search(str(error))
    whole = " ".join((found[0] if found else str(error)).split()).rstrip(".")
    cause = whole[:_LONGEST_CAUSE] if found else whole[-_LONGEST_CAUSE:]
    for pattern, remedy in _REMEDIES.items():
        if re.search(pattern, whole, re.IGNORECASE):
            return f"{cause}. {remedy}"
    if _MISSING_LIBRARIES.search(whole):
        return f"{cause}. {libraries_remedy or _install_command()}"
    return f"{cause}. Check that nvidia-smi reports no error, and that the driver is 580 or later"


def _install_command() -> str:
    command = f'pip install "onnxruntime-gpu[cuda,cudnn]=={onnxruntime.__version__}"'
    if _CUDA not in onnxruntime.get_available_providers():
        command = f"pip uninstall -y onnxruntime && {command}"
    return f"To install the libraries, run: {command}"
