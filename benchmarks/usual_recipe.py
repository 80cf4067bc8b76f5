"""The usual way to serve such a network, as the yardstick.

The same network at the same size in torch's standard layers, exported as it is; jieba; a dict
for the ids; each batch padded to its longest text; ONNX Runtime's defaults with one thread.
Its weights are random, which changes no timing.
"""

import json
import os
import re
import warnings
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import jieba
import numpy as np
import onnxruntime
from fastapi import FastAPI
from pydantic import BaseModel

jieba.setLogLevel("ERROR")
_find_english_words = re.compile(r"\w+|[^\w\s]").findall


def export_usual(model: Path, folder: Path) -> None:
    """Write the standard twin of a fenlei `mwmpcnn` model."""
    import torch
    from torch import nn

    manifest = json.loads((model / "manifest.json").read_bytes())
    words = json.loads((model / manifest["vocabulary"]).read_bytes())
    width, filters, widths = map(manifest["settings"].get, ("vector_width", "filters", "widths"))

    class Mwmpcnn(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.embedding = nn.Embedding(len(words), width, padding_idx=0)
            self.convolutions = nn.ModuleList(
                nn.Conv1d(width, filters, each, padding=each // 2) for each in widths
            )
            self.hidden = nn.Linear(len(widths) * filters, 4 * filters)
            self.output = nn.Linear(4 * filters, len(manifest["labels"]))

        def forward(self, ids: torch.Tensor) -> torch.Tensor:
            vectors, pooled = self.embedding(ids).transpose(1, 2), []
            for convolution in self.convolutions:
                for_max, for_mean = convolution(vectors).relu().split(-(-filters // 2), dim=1)
                pooled += [for_max.amax(2), for_mean.mean(2)]
            return self.output(self.hidden(torch.cat(pooled, 1)).relu()).softmax(1)

    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Mwmpcnn().eval(),
            (torch.ones(2, 9, dtype=torch.long),),
            folder / "model.onnx",
            input_names=["ids"],
            dynamic_axes={"ids": {0: "batch", 1: "length"}},
            dynamo=False,
        )
    names = {"words": words, "labels": manifest["labels"]}
    (folder / "names.json").write_text(json.dumps(names), "utf-8")


class UsualClassifier:
    def __init__(self, folder: Path) -> None:
        names = json.loads((folder / "names.json").read_bytes())
        self._ids = {word: index for index, word in enumerate(names["words"])}
        self._labels = names["labels"]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            str(folder / "model.onnx"), options, ["CPUExecutionProvider"]
        )
        jieba.initialize()

    def classify(self, texts: list[str]) -> list[dict[str, str | float]]:
        # Nobody would send English through jieba.
        cut = [_find_english_words(t.lower()) if t.isascii() else jieba.lcut(t) for t in texts]
        ids = np.zeros((len(texts), max(1, *map(len, cut))), np.int64)
        for row, words in zip(ids, cut, strict=True):
            row[: len(words)] = [self._ids.get(word, 1) for word in words]
        (scores,) = self._session.run(None, {"ids": ids})
        best = zip(scores.argmax(1).tolist(), scores.max(1).tolist(), strict=True)
        return [{"label": self._labels[label], "score": score} for label, score in best]


class Request(BaseModel):
    text: str


def create_app() -> FastAPI:
    """A plain route. It is `async` because that is faster on one core than the thread pool."""
    app, model = FastAPI(), UsualClassifier(Path(os.environ["USUAL_MODEL"]))

    @app.post("/classify")
    async def classify(request: Request) -> dict[str, str | float]:
        return model.classify([request.text])[0]

    return app
