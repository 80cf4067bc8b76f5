"""Runs a model's graphs on windows of token ids."""

import logging
from array import array
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnxruntime import IOBinding

from fenlei.bundle import Device, Job, Stage
from fenlei.errors import DeviceError, ModelError, SettingError, quoted
from fenlei.inference.cores import usable_cores
from fenlei.inference.devices import (
    check_device,
    explain_cuda_failure,
    has_nvidia_gpu,
    open_session,
)
from fenlei.inference.lookup_tables import compute_tables
from fenlei.tokenizer.vocabulary import UNKNOWN_ID

logger = logging.getLogger(__name__)

Window = list[int]
Floats = NDArray[np.float32]

# The most tokens in one run, and the padding that costs as much as starting another run. A CPU is
# fastest while the batch stays in its cache, a GPU when it is full.
_LIGHT_RUN, _HEAVY_RUN, _TRANSFORMER_RUN = (512, 96), (1024, 64), (256, 64)
_CUDA_RUN = (32768, 8192)
# On a CPU, a server gives each thread this many tokens at a time, which soon lets others in.
_BATCH_TOKENS, _TRANSFORMER_BATCH_TOKENS = 4096, 512
# Enough text for several full runs, among which like lengths can be found.
_SLICE_CHARACTERS: dict[Device, int] = {"cpu": 32768, "cuda": 524288}
# With fewer runs for each thread, waking it costs more than it gains.
_RUNS_A_THREAD = 2


class Run(NamedTuple):
    job: Job
    windows: list[Window]
    # For `attention`: the position of the label that each window explains, or -1 for its best.
    targets: list[int]
    # Which of the classifier's engines is to run it.
    engine: int = 0


class Details(NamedTuple):
    """Of one window's ids. The matrix is padded."""

    weights: list[float]
    contributions: list[float]
    matrix: Floats | None


class Outputs(NamedTuple):
    logits: Floats  # [windows, labels]
    details: list[Details]  # Empty for `classify`


class _Bound(NamedTuple):
    """The buffers for one window of a certain length, and their binding to the session."""

    binding: IOBinding
    inputs: dict[str, NDArray[Any]]
    logits: Floats


def pad_windows(windows: Sequence[Window]) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """The graphs' inputs: `ids` [batch, longest] with zeros after each window, and `lengths`."""
    sizes = list(map(len, windows))
    longest, ids = max(sizes), array("q")
    zeros = bytes(ids.itemsize * longest)
    for window, size in zip(windows, sizes, strict=True):
        ids.fromlist(window)
        ids.frombytes(zeros[ids.itemsize * size :])
    return np.ndarray((len(sizes), longest), np.int64, ids), np.array(sizes, np.int32)


def group_by_length(lengths: list[int], most_tokens: int, most_padding: int) -> Iterator[list[int]]:
    """Positions in `lengths`, in groups that waste little on padding."""
    group: list[int] = []
    longest = padding = 0
    for position in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        padding += longest - lengths[position]
        if group and (padding > most_padding or (len(group) + 1) * longest > most_tokens):
            yield group
            group = []
        if not group:
            longest, padding = lengths[position], 0
        group.append(position)
    if group:
        yield group


class Engine:
    """Warm when built, and safe to call from several threads."""

    def __init__(
        self, folder: Path, stage: Stage, words: int, labels: int, device: Device, threads: int
    ) -> None:
        self.device = device
        self.slice_characters = _SLICE_CHARACTERS[device]
        self.thread_count = threads if device == "cpu" else 1
        if device == "cuda":
            limits, self.max_batch_tokens = _CUDA_RUN, _CUDA_RUN[0]
        elif stage.has_subwords:
            limits, self.max_batch_tokens = _TRANSFORMER_RUN, _TRANSFORMER_BATCH_TOKENS
        else:
            limits = _HEAVY_RUN if stage.is_heavy else _LIGHT_RUN
            self.max_batch_tokens = _BATCH_TOKENS
        self._most_tokens, self._most_padding = limits
        self._helpers = ThreadPoolExecutor(max(1, self.thread_count - 1), "helper")
        self._label_count, self._last_id = labels, words - 1
        weights = folder / stage.weights
        tables = compute_tables(folder / stage.tables, weights) if device == "cpu" else {}
        self._sessions = {
            job: open_session(
                folder / graphs.for_device(device),
                weights,
                device,
                is_int8=stage.has_subwords,
                plan_memory=job == "classify" and device == "cpu",
            )
            for job, graphs in stage.graphs.items()
        }
        self._tables = {
            job: {each.name: tables[each.name] for each in own.get_inputs() if each.name in tables}
            for job, own in self._sessions.items()
        }
        self._bound: dict[int, _Bound] = {}
        self.probe()
        windows = [[UNKNOWN_ID] * min(16, stage.window)] * 32 + [[UNKNOWN_ID] * stage.window]
        for job in self._sessions:
            self.run(Run(job, windows, [-1] * len(windows)))

    def probe(self) -> None:
        """Raises unless the graph runs, and suits the vocabulary and the labels."""
        logits, _ = self.run(Run("classify", [[self._last_id]], [-1]))
        if logits.shape != (1, self._label_count) or not np.isfinite(logits).all():
            raise ValueError("the graph does not give a number for each of the manifest's labels")

    def run(self, run: Run, may_share: bool = True) -> Outputs:
        """Further threads share a large run, unless the caller has threads of its own."""
        job, windows, targets, _ = run
        if len(windows) == 1 and job == "classify" and self.device == "cpu":
            return self._run_alone(windows[0])
        lengths, most_padding = list(map(len, windows)), self._most_padding
        padded = len(lengths) * max(lengths, default=0)
        if 0 < padded <= min(self._most_tokens, sum(lengths) + most_padding):
            return self._run_padded(job, windows, targets)
        logits = np.empty((len(windows), self._label_count), np.float32)
        details: dict[int, Details] = {}
        groups = list(group_by_length(lengths, self._most_tokens, most_padding))
        remaining = iter(groups)

        def work() -> None:
            for group in remaining:
                own = [windows[at] for at in group]
                if job == "classify":
                    logits[group] = self._run_padded(job, own, []).logits
                else:
                    logits[group], found = self._run_padded(job, own, [targets[at] for at in group])
                    details.update(zip(group, found, strict=True))

        helping = min(self.thread_count, len(groups) // _RUNS_A_THREAD) - 1
        helpers = [self._helpers.submit(work) for _ in range(helping if may_share else 0)]
        work()
        for helper in helpers:
            if not helper.cancel():  # One that is busy elsewhere is not waited for.
                helper.result()
        return Outputs(logits, [details[at] for at in range(len(details))])

    def _run_alone(self, window: Window) -> Outputs:
        """Reuse bound buffers, since passing arrays in and out is a quarter of a short run."""
        # They are taken out while in use, so another thread makes its own.
        bound = self._bound.pop(len(window), None) or self._bind(window)
        bound.inputs["ids"][0] = window
        self._sessions["classify"].run_with_iobinding(bound.binding)
        logits = bound.logits.copy()
        self._bound[len(window)] = bound
        return Outputs(logits, [])

    def _bind(self, window: Window) -> _Bound:
        ids, lengths = pad_windows([window])
        inputs: dict[str, NDArray[Any]] = {"ids": ids, "lengths": lengths}
        binding = self._sessions["classify"].io_binding()
        for name, each in (inputs | self._tables["classify"]).items():
            binding.bind_input(name, "cpu", 0, each.dtype, each.shape, each.ctypes.data)
        logits = np.empty((1, self._label_count), np.float32)
        binding.bind_output("logits", "cpu", 0, logits.dtype, logits.shape, logits.ctypes.data)
        return _Bound(binding, inputs, logits)

    def _run_padded(self, job: Job, windows: list[Window], targets: list[int]) -> Outputs:
        ids, lengths = pad_windows(windows)
        inputs = {"ids": ids, "lengths": lengths, **self._tables[job]}
        if job == "classify":
            return Outputs(self._sessions[job].run(["logits"], inputs)[0], [])
        inputs["explain"] = np.array(targets, np.int64)
        logits, weights, pushes, *matrix = self._sessions[job].run(None, inputs)
        matrices = matrix[0] if matrix else [None] * len(windows)
        rows = zip(map(len, windows), weights.tolist(), pushes.tolist(), matrices, strict=True)
        return Outputs(logits, [Details(w[:size], p[:size], m) for size, w, p, m in rows])


def start_engine(
    folder: Path, stage: Stage, words: int, labels: int, device: str, threads: int | None
) -> Engine:
    """CUDA counts as working only once this model has run on it."""
    check_device(device)
    if threads is not None and threads < 1:
        raise SettingError(f"The number of threads must be at least 1, not {threads}.")
    if any("\ud800" <= character <= "\udfff" for character in str(folder)):
        raise ModelError(f"The path {quoted(folder)} is not UTF-8. Rename the folder.")
    threads = threads or usable_cores()
    if device == "cuda" or (device == "auto" and has_nvidia_gpu()):
        try:
            return Engine(folder, stage, words, labels, "cuda", threads)
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            reason = explain_cuda_failure(error)
            if device == "cuda":
                raise DeviceError(f"CUDA cannot be used: {reason} (or use --device cpu)") from error
            logger.warning("Using the CPU, although there is a GPU: %s", reason)
    try:
        return Engine(folder, stage, words, labels, "cpu", threads)
    except Exception as error:
        raise ModelError(
            f"ONNX Runtime cannot run the model in {quoted(folder)}: {quoted(error, 300)}. "
            "Copy the model again, or upgrade fenlei."
        ) from error
