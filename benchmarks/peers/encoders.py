"""The cascade's encoder, fine-tuned the usual way, and served in the three usual ways.

Each pads a batch to its longest text, as transformers and SetFit do.
"""

import json
import random
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer

from fenlei.tables.labelled import Labelled
from fenlei_training.architectures.transformer.fine_tuning import fast_precision
from fenlei_training.data.batches import plan_batches
from fenlei_training.embeddings.pretrained.defaults import default_for_fine_tuning
from fenlei_training.embeddings.pretrained.fetching import fetch_encoder
from fenlei_training.fitting.devices import choose_device

Classify = Callable[[list[str]], list[str | None]]
INPUTS = ["ids", "mask"]


class MeanClassifier(torch.nn.Module):
    """A linear layer on the encoder's mean state."""

    def __init__(self, encoder: torch.nn.Module, label_count: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = torch.nn.Linear(encoder.config.hidden_size, label_count)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        states = self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
        return self.head((states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))


def _encode(tokenizer: Tokenizer, texts: list[str]) -> list[np.ndarray]:
    encodings = tokenizer.encode_batch_fast(texts)
    ids, masks = zip(*((each.ids, each.attention_mask) for each in encodings), strict=True)
    return [np.array(ids), np.array(masks)]


def train_encoder(rows: Labelled, folder: Path, epochs: int = 3) -> None:
    """With no epochs, the model is only good for timing."""
    import transformers

    torch.manual_seed(0)
    device = choose_device("auto")
    source = fetch_encoder(default_for_fine_tuning(rows.texts, "normal")).folder
    wrapper = transformers.AutoTokenizer.from_pretrained(source)
    tokenizer, labels = wrapper.backend_tokenizer, rows.label_names
    tokenizer.enable_truncation(512)
    pieces = [tokenizer.encode(text).ids for text in rows.texts]
    tokenizer.enable_padding(pad_id=wrapper.pad_token_id, pad_token=wrapper.pad_token)
    model = MeanClassifier(transformers.AutoModel.from_pretrained(source), len(labels))
    model.to(device).train()
    # Most of the weights are in this table, and few of its rows would be touched.
    model.encoder.get_input_embeddings().requires_grad_(False)
    shuffler = random.Random(0)
    steps = [
        batch for _ in range(epochs) for batch in plan_batches(pieces, 32, 4096, shuffler, 0.2)
    ]
    trained = [each for each in model.encoder.parameters() if each.requires_grad]
    groups = [{"params": trained, "lr": 1e-4}, {"params": model.head.parameters(), "lr": 3e-3}]
    optimizer = torch.optim.AdamW(groups, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, len(steps) // 10, len(steps))
    for batch in steps:
        inputs = _encode(tokenizer, [rows.texts[row] for row in batch])
        with fast_precision(device):
            logits = model(*(torch.tensor(each, device=device) for each in inputs)).float()
        truth = torch.tensor([labels.index(*rows.label_sets[row]) for row in batch], device=device)
        torch.nn.functional.cross_entropy(logits, truth).backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    tokenizer.save(str(folder / "tokenizer.json"))
    torch.save(model.cpu().eval(), folder / "encoder.pickle")
    _export(model, _encode(tokenizer, rows.texts[:2]), folder)
    (folder / "labels.json").write_text(json.dumps(labels), "utf-8")


def _export(model: MeanClassifier, example: list[np.ndarray], folder: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    torch.onnx.export(
        model,
        tuple(map(torch.from_numpy, example)),
        folder / "float32.onnx",
        input_names=INPUTS,
        dynamic_axes={name: {0: "batch", 1: "length"} for name in INPUTS},
        dynamo=False,
    )
    quantize_dynamic(folder / "float32.onnx", folder / "int8.onnx")


def _classifier(folder: Path, run: Callable[..., np.ndarray], batch_size: int = 32) -> Classify:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    labels = json.loads((folder / "labels.json").read_text("utf-8"))
    return lambda texts: [
        labels[best]
        for start in range(0, len(texts), batch_size)
        for best in run(*_encode(tokenizer, texts[start : start + batch_size])).argmax(1)
    ]


def load_in_torch(folder: Path) -> Classify:
    model = torch.inference_mode()(
        torch.load(folder / "encoder.pickle", weights_only=False).forward
    )
    return _classifier(folder, lambda *inputs: model(*map(torch.from_numpy, inputs)).numpy())


def load_in_onnx_runtime(folder: Path) -> Classify:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "int8.onnx", options, ["CPUExecutionProvider"])
    return _classifier(folder, lambda ids, mask: session.run(None, {"ids": ids, "mask": mask})[0])


def load_on_cuda(folder: Path) -> Classify:
    """The plain export, with ONNX Runtime's defaults, which include TF32."""
    import onnxruntime

    onnxruntime.preload_dlls()
    session = onnxruntime.InferenceSession(folder / "float32.onnx", None, ["CUDAExecutionProvider"])
    assert "CUDAExecutionProvider" in session.get_providers()
    return _classifier(
        folder, lambda ids, mask: session.run(None, {"ids": ids, "mask": mask})[0], 256
    )


def load_in_openvino(folder: Path) -> Classify:
    """OpenVINO chooses its own precision, which is bfloat16 on a CPU that has it."""
    import openvino

    model = openvino.Core().compile_model(
        folder / "float32.onnx", "CPU", {"INFERENCE_NUM_THREADS": 1}
    )
    return _classifier(folder, lambda *inputs: model(inputs)[0])


RUNTIMES = {"torch": load_in_torch, "onnx": load_in_onnx_runtime, "openvino": load_in_openvino}
