"""From labelled rows to a saved, measured model."""

import logging
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import torch

from fenlei.bundle import write_model
from fenlei.classifier import Classifier
from fenlei.cores import usable_cores
from fenlei.devices import has_nvidia_gpu
from fenlei.errors import DeviceError
from fenlei.tables.labelled import Labelled
from fenlei.tables.scoring import Figures, evaluate
from fenlei.tokenizer import Tokenizer, TokenizerSettings
from fenlei.tokenizer.vocabulary import Vocabulary
from fenlei_training.architectures import ARCHITECTURES
from fenlei_training.batches import Encoded
from fenlei_training.examples import prepare_examples
from fenlei_training.fit import Trainer, with_sizes
from fenlei_training.saving import stage_model
from fenlei_training.settings import Settings
from fenlei_training.splitting import Example
from fenlei_training.vectors import learn_vectors
from fenlei_training.vocabulary import build_vocabulary, spell_words
from fenlei_training.word_table import WordTable

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    architecture: str
    settings: Settings
    tokenizer: TokenizerSettings
    seed: int = 0
    device: str = "auto"
    threads: int | None = None


def train_model(
    plan: Plan, out: Path, data: Labelled, dev: Labelled | None = None, test: Labelled | None = None
) -> dict[str, Figures]:
    """Train, save in `out`, and give the saved model's figures on `dev` and `test`."""
    started = time.perf_counter()
    device = _choose_device(plan.device)
    torch.set_num_threads(plan.threads or min(usable_cores(), 8))
    tokenizer = Tokenizer(plan.tokenizer)
    train_rows, dev_rows = prepare_examples(data, dev, tokenizer)
    labels = sorted({row.label for row in train_rows})
    vocabulary = build_vocabulary((row.words for row in train_rows), plan.settings)
    train = _encode(train_rows, vocabulary, labels)
    settings = with_sizes(plan.settings, train)
    logger.info(
        f"Training {plan.architecture} on device {device}: {len(train_rows):,} rows and "
        f"{len(dev_rows):,} held out, {len(labels):,} labels, {len(vocabulary):,} words"
    )
    torch.manual_seed(plan.seed)
    spellings = spell_words(vocabulary)
    vectors = learn_vectors(train.texts, vocabulary, settings, plan.seed)
    tables = [WordTable(vectors, spellings, settings.character_share)]
    network = ARCHITECTURES[plan.architecture](settings, tables, len(labels)).to(device)
    trainer = Trainer(network, settings, spellings, plan.seed)
    fitted = trainer.fit(train, _encode(dev_rows, vocabulary, labels))

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        manifest, files = stage_model(
            Path(scratch),
            fitted,
            tokenizer,
            vocabulary,
            architecture=plan.architecture,
            settings=settings.model_dump(),
            seed=plan.seed,
            labels=labels,
            window=settings.window,
            text_columns=data.text_columns,
            label_column=data.label_column,
        )
        model = Classifier.load(scratch, "cpu", plan.threads)
    figures = {}
    if dev_rows:
        figures["dev"] = evaluate(model, [r.text for r in dev_rows], [r.label for r in dev_rows])
    if test:
        figures["test"] = evaluate(model, test.texts, test.labels)
    manifest.training = {
        "rows": len(train_rows),
        "device": device.type,
        "seconds": round(time.perf_counter() - started, 1),
        "best_epoch": fitted.best_epoch,
        "epochs": [asdict(epoch) for epoch in fitted.epochs],
        **{
            split: {"rows": each.rows, "accuracy": each.accuracy, "macro_f1": each.macro_f1}
            for split, each in figures.items()
        },
    }
    write_model(out, manifest, files)
    return figures


def _encode(rows: list[Example], vocabulary: Vocabulary, labels: list[str]) -> Encoded:
    """Leaves out rows with another label: no epoch is better than another on those."""
    position = {label: index for index, label in enumerate(labels)}
    known = [row for row in rows if row.label in position]
    return Encoded(
        [vocabulary.look_up(row.words) for row in known], [position[row.label] for row in known]
    )


def _choose_device(asked: str) -> torch.device:
    if asked == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda")
    if not has_nvidia_gpu():
        reason = "nvidia-smi finds no NVIDIA GPU. Install its driver"
    else:
        reason = (
            f"torch {torch.__version__} cannot use this GPU. Install a CUDA build of torch that "
            "suits the driver; pytorch.org gives the command"
        )
        if asked == "auto":
            logger.warning("Training on the CPU: %s", reason)
    if asked == "cuda":
        raise DeviceError(f"CUDA cannot be used: {reason}, or use --device cpu.")
    return torch.device("cpu")
