"""Each architecture in torch's standard layers, at a fenlei model's size, with random weights."""

import json
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn


class Attention(nn.Sequential):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__(
            nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, 1, bias=False), nn.Softmax(1)
        )


def convolutions(inputs: int, filters: int, widths: list[int]) -> nn.ModuleList:
    return nn.ModuleList(nn.Conv1d(inputs, filters, each, padding=each // 2) for each in widths)


def head(inputs: int, hidden: int, labels: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, labels))


class Textcnn(nn.Module):
    def __init__(self, s: dict, words: int, labels: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, s["vector_width"], padding_idx=0)
        self.convolutions = convolutions(s["vector_width"], s["filters"], s["widths"])
        self.output = nn.Sequential(
            nn.Dropout(0.5), nn.Linear(len(s["widths"]) * s["filters"], labels)
        )

    def forward(self, ids: Tensor) -> Tensor:
        vectors = self.embedding(ids).transpose(1, 2)
        return self.output(
            torch.cat([each(vectors).relu().amax(2) for each in self.convolutions], 1)
        )


class Mwmpcnn(Textcnn):
    def __init__(self, s: dict, words: int, labels: int) -> None:
        super().__init__(s, words, labels)
        self.output = head(len(s["widths"]) * s["filters"], 4 * s["filters"], labels)

    def forward(self, ids: Tensor) -> Tensor:
        vectors, pooled = self.embedding(ids).transpose(1, 2), []
        for convolution in self.convolutions:
            for_max, for_mean = convolution(vectors).relu().chunk(2, dim=1)
            pooled += [for_max.amax(2), for_mean.mean(2)]
        return self.output(torch.cat(pooled, 1))


class Cnnsvm(nn.Module):
    def __init__(self, s: dict, words: int, labels: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, s["vector_width"])
        (convolution,) = convolutions(s["vector_width"], s["filters"], [s["width"]])
        self.layers = nn.Sequential(convolution, nn.ReLU(), nn.MaxPool1d(2, padding=1))
        self.attention = Attention(s["filters"], s["attention_width"])
        self.output = head(s["filters"], s["hidden_width"], labels)

    def forward(self, ids: Tensor) -> Tensor:
        states = self.layers(self.embedding(ids).transpose(1, 2)).transpose(1, 2)
        return self.output((states * self.attention(states)).sum(1))


class Iablstm(nn.Module):
    def __init__(self, s: dict, words: int, labels: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, s["vector_width"])
        self.lstm = nn.LSTM(s["vector_width"], s["units"], batch_first=True, bidirectional=True)
        self.attention = Attention(2 * s["units"], s["attention_width"])
        self.output = nn.Linear(2 * s["units"], labels)

    def summarise(self, vectors: Tensor) -> Tensor:
        states, _ = self.lstm(vectors)
        return (states * self.attention(states)).sum(1)

    def forward(self, ids: Tensor) -> Tensor:
        return self.output(self.summarise(self.embedding(ids)))


class DacRnn(Iablstm):
    def __init__(self, s: dict, words: int, labels: int) -> None:
        super().__init__(s, words, labels)
        width = s["vector_width"]
        self.first, self.second = convolutions(width, width, s["widths"])
        self.over_convolutions = Attention(width, s["attention_width"])
        self.output = head(2 * s["units"] + width, s["hidden_width"], labels)

    def forward(self, ids: Tensor) -> Tensor:
        vectors = self.embedding(ids)
        first = self.first(plain := vectors.transpose(1, 2)).relu()
        parts = torch.cat(
            [first, self.second(first).relu(), self.second(plain).relu()], 2
        ).transpose(1, 2)
        pooled = (parts * self.over_convolutions(parts)).amax(1)
        return self.output(torch.cat([self.summarise(vectors), pooled], 1))


class Channel(nn.Module):
    def __init__(self, s: dict, words: int) -> None:
        super().__init__()
        width = s["vector_width"]
        self.embedding = nn.Embedding(words, width)
        self.source, self.target = (nn.Linear(width, s["attention_width"]) for _ in range(2))
        self.context = nn.Linear(s["attention_width"], 1, bias=False)
        self.convolutions = convolutions(2 * width, s["filters"], s["widths"])

    def forward(self, ids: Tensor, decay: Tensor) -> Tensor:
        vectors = self.embedding(ids)
        pairs = self.source(vectors).unsqueeze(2) + self.target(vectors).unsqueeze(1)
        weights = (self.context(pairs.tanh()).squeeze(3) * decay).softmax(2)
        joined = torch.cat([vectors, weights @ vectors], 2).transpose(1, 2)
        return torch.cat([each(joined).relu().amax(2) for each in self.convolutions], 1)


class AtDoucnn(nn.Module):
    def __init__(self, s: dict, words: int, labels: int) -> None:
        super().__init__()
        self.kept = 1 - s["distance_decay"]
        self.channels = nn.ModuleList(Channel(s, words) for _ in range(2))
        self.output = nn.Linear(2 * len(s["widths"]) * s["filters"], labels)

    def forward(self, ids: Tensor) -> Tensor:
        positions = torch.arange(ids.shape[1]).float()
        decay = self.kept ** ((positions[:, None] - positions).abs() - 1)
        return self.output(torch.cat([each(ids, decay) for each in self.channels], 1))


NETWORKS = {
    "textcnn": Textcnn,
    "mwmpcnn": Mwmpcnn,
    "cnnsvm": Cnnsvm,
    "iablstm": Iablstm,
    "dac-rnn": DacRnn,
    "at-doucnn": AtDoucnn,
}


def export_twin(model: Path, folder: Path) -> None:
    manifest = json.loads((model / "manifest.json").read_bytes())
    words, labels = json.loads((model / manifest["vocabulary"]).read_bytes()), manifest["labels"]
    network = NETWORKS[manifest["architecture"]](manifest["settings"], len(words), len(labels))
    folder.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            nn.Sequential(network, nn.Softmax(1)).eval(),
            (torch.ones(2, 9, dtype=torch.long),),
            folder / "model.onnx",
            input_names=["ids"],
            dynamic_axes={"ids": {0: "batch", 1: "length"}},
            dynamo=False,
        )
    # Attention from word to word would not fit in memory on a whole article.
    window = manifest["window"] if manifest["has_matrix"] else None
    names = {"words": words, "labels": labels, "window": window}
    (folder / "names.json").write_text(json.dumps(names), "utf-8")
