"""The usual way to serve such a network, as the yardstick.

A plain export; jieba; a dict for the ids; each batch padded to its longest text; ONNX Runtime's
defaults with one thread.
"""

import json
import os
import re
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import jieba
import numpy as np
import onnxruntime

jieba.setLogLevel("ERROR")
_find_english_words = re.compile(r"\w+|[^\w\s]").findall


def cut(text: str) -> list[str]:
    """Nobody would send English through jieba."""
    return jieba.lcut(text) if re.search("[一-鿿]", text) else _find_english_words(text.lower())


class UsualClassifier:
    def __init__(self, folder: Path, device: str = "cpu") -> None:
        names = json.loads((folder / "names.json").read_bytes())
        self._ids = {word: index for index, word in enumerate(names["words"])}
        self._labels, self._window = names["labels"], names["window"]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        provider = f"{device.upper()}ExecutionProvider"
        if device == "cuda":
            onnxruntime.preload_dlls()
        self._session = onnxruntime.InferenceSession(
            str(folder / "model.onnx"), options, [provider]
        )
        if provider not in self._session.get_providers():
            raise SystemExit(f"The usual recipe cannot run on {device}")
        jieba.initialize()

    def classify(self, texts: list[str]) -> list[dict[str, str | float]]:
        words = list(map(cut, texts))
        longest = max(1, *map(len, words))
        windows = -(-longest // (self._window or longest))
        ids = np.zeros((len(texts), windows * -(-longest // windows)), np.int64)
        for row, own in zip(ids, words, strict=True):
            row[: len(own)] = [self._ids.get(word, 1) for word in own]
        (scores,) = self._session.run(None, {"ids": ids.reshape(len(texts) * windows, -1)})
        if windows > 1:
            scores = scores.reshape(len(texts), windows, -1).mean(1)
        best = zip(scores.argmax(1).tolist(), scores.max(1).tolist(), strict=True)
        return [{"label": self._labels[label], "score": score} for label, score in best]
