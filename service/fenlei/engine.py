"""Runs a model's graphs on windows of token ids."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fenlei.bundle import Device, Job, Manifest
from fenlei.cores import usable_cores
from fenlei.devices import explain_cuda_failure, has_nvidia_gpu, open_session
from fenlei.errors import DeviceError, ModelError, SettingError, quoted
from fenlei.tokenizer.vocabulary import UNKNOWN_ID

logger = logging.getLogger(__name__)

Window = list[int]
Floats = NDArray[np.float32]
# Of one window: its tokens' weights and contributions, and perhaps their matrix, padded.
Details = tuple[Floats, ...]

# For one run: a CPU is fastest while the batch stays in its cache, a GPU when it is full.
_MOST_TOKENS: dict[Device, int] = {"cpu": 2048, "cuda": 32768}
# Starting another run costs about as much as this many tokens of padding.
_MOST_PADDING: dict[Device, int] = {"cpu": 384, "cuda": 8192}


class Aimed(list[int]):
    """A window that is to explain the label at this position, and not its own best."""

    def __init__(self, window: Window, label: int) -> None:
        super().__init__(window)
        self.label = label


def pad_windows(windows: Sequence[Window]) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """The graphs' inputs: `ids` [batch, longest] with zeros after each window, and `lengths`."""
    sizes = list(map(len, windows))
    lengths = np.array(sizes, np.int32)
    if len(windows) == 1:
        return np.array(windows, np.int64), lengths
    ids = np.zeros((len(sizes), max(sizes)), np.int64)
    filled = np.arange(ids.shape[1]) < lengths[:, None]
    ids[filled] = np.fromiter(chain.from_iterable(windows), np.int64, sum(sizes))
    return ids, lengths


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

    def __init__(self, folder: Path, manifest: Manifest, device: Device, threads: int) -> None:
        self.device = device
        self.most_tokens = _MOST_TOKENS[device]
        self._label_count = len(manifest.labels)
        self._sessions = {
            job: open_session(folder / graphs.for_device(device), device, threads)
            for job, graphs in manifest.graphs.items()
        }
        if self.run("classify", [[UNKNOWN_ID]])[0].shape[1] != self._label_count:
            raise ValueError("the manifest lists another number of labels than the graph gives")
        for job in self._sessions:
            self.run(job, [[UNKNOWN_ID] * 16] * 32 + [[UNKNOWN_ID] * manifest.window])

    def run(self, job: Job, windows: Sequence[Window]) -> tuple[Floats, list[Details]]:
        """Each window's logits, and its details, which are empty for `classify`."""
        lengths, most_padding = list(map(len, windows)), _MOST_PADDING[self.device]
        padded = len(lengths) * max(lengths, default=0)
        if 0 < padded <= min(self.most_tokens, sum(lengths) + most_padding):
            return self._run_padded(job, windows)
        logits = np.empty((len(windows), self._label_count), np.float32)
        details: list[Details] = [()] * len(windows)
        for group in group_by_length(lengths, self.most_tokens, most_padding):
            logits[group], group_details = self._run_padded(job, [windows[at] for at in group])
            if job == "attention":
                for position, row in zip(group, group_details, strict=True):
                    details[position] = row
        return logits, details

    def _run_padded(self, job: Job, windows: Sequence[Window]) -> tuple[Floats, list[Details]]:
        ids, lengths = pad_windows(windows)
        inputs = {"ids": ids, "lengths": lengths}
        if job == "attention":
            labels = [each.label if isinstance(each, Aimed) else -1 for each in windows]
            inputs["explain"] = np.array(labels, np.int64)
        logits, *details = self._sessions[job].run(None, inputs)
        return logits, list(zip(*details, strict=True)) if details else [()] * len(windows)


def start_engine(folder: Path, manifest: Manifest, device: str, threads: int | None) -> Engine:
    """CUDA counts as working only once this model has run on it."""
    if device not in ("auto", "cuda", "cpu"):
        raise SettingError(f"The device must be auto, cuda or cpu, not {quoted(device)}.")
    if threads is not None and threads < 1:
        raise SettingError(f"The number of threads must be at least 1, not {threads}.")
    threads = threads or usable_cores()
    if device == "cuda" or (device == "auto" and has_nvidia_gpu()):
        try:
            return Engine(folder, manifest, "cuda", threads)
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            reason = explain_cuda_failure(error)
            if device == "cuda":
                raise DeviceError(f"CUDA cannot be used: {reason} (or use --device cpu)") from error
            logger.warning("Using the CPU, although there is a GPU: %s", reason)
    try:
        return Engine(folder, manifest, "cpu", threads)
    except Exception as error:
        raise ModelError(
            f"ONNX Runtime cannot run the model in {quoted(folder)}: {quoted(error, 300)}. "
            "Copy the model again, or upgrade fenlei."
        ) from error
