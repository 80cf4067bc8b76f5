"""From labelled rows to a saved, measured model."""

import logging
import tempfile
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch

from fenlei.bundle import write_model
from fenlei.classifier import Classifier
from fenlei.cores import usable_cores
from fenlei.devices import has_nvidia_gpu
from fenlei.errors import DeviceError
from fenlei.tables.labelled import Labelled
from fenlei.tables.scoring import Figures, evaluate, measure_scored
from fenlei_training.architectures import ARCHITECTURES
from fenlei_training.architectures.blend import BlendSettings
from fenlei_training.blending import fit_blend
from fenlei_training.fit import Trainer
from fenlei_training.inputs import Knowledge, prepare_inputs
from fenlei_training.pretrained.encoder import Encoder
from fenlei_training.pretrained.fetching import default_encoder, fetch_encoder
from fenlei_training.saving import stage_model
from fenlei_training.settings import Settings
from fenlei_training.sizing import with_sizes
from fenlei_training.vocabulary import spell_words

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    architecture: str
    settings: Settings
    knowledge: Knowledge = field(default_factory=Knowledge)
    seed: int = 0
    device: str = "auto"
    threads: int | None = None


def train_model(
    plan: Plan, out: Path, data: Labelled, dev: Labelled | None = None, test: Labelled | None = None
) -> dict[str, Figures]:
    """Train, save in `out`, and give the saved model's figures on `dev` and `test`.

    Held-out rows that were trained on in the end give an `estimate`, taken before that.
    """
    started = time.perf_counter()
    device = _choose_device(plan.device)
    torch.set_num_threads(plan.threads or min(usable_cores(), 8))
    encoder = _find_encoder(plan.settings, data.texts, device)
    inputs = prepare_inputs(data, dev, plan.knowledge, plan.settings, plan.seed, encoder)
    train, dev_rows, labels = inputs.train, inputs.dev_rows, inputs.labels
    settings = with_sizes(plan.settings, train.texts)
    if dev is None:  # Rows that we hold out have the training rows' shares already.
        settings = settings.model_copy(update={"follow_dev_shares": False})
    logger.info(
        f"Training {plan.architecture} on device {device}: {len(train.texts):,} rows and "
        f"{len(dev_rows):,} held out, {len(labels):,} labels, {len(inputs.vocabulary):,} words"
    )
    torch.manual_seed(plan.seed)
    network = ARCHITECTURES[plan.architecture].network(settings, inputs.tables, len(labels))
    trainer = Trainer(network.to(device), settings, spell_words(inputs.vocabulary), plan.seed)
    if isinstance(settings, BlendSettings):
        refit = settings.train_on_held_out and dev is None
        fitted = fit_blend(trainer, inputs, settings, plan.seed, refit)
    else:
        fitted = trainer.fit(train, inputs.dev)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        manifest, files = stage_model(
            Path(scratch),
            fitted,
            inputs.tokenizer,
            inputs.vocabulary,
            architecture=plan.architecture,
            # An encoder's folder is a path of this machine.
            settings=settings.model_dump()
            | ({"pretrained": encoder.files.name} if encoder else {}),
            seed=plan.seed,
            labels=labels,
            window=settings.window,
            text_columns=data.text_columns,
            label_column=data.label_column,
        )
        model = Classifier.load(scratch, "cpu", plan.threads)
    figures = {}
    if fitted.estimate is not None:
        figures["estimate"] = measure_scored([row.label for row in dev_rows], fitted.estimate)
    elif dev_rows:
        figures["dev"] = evaluate(model, [r.text for r in dev_rows], [r.label for r in dev_rows])
    if test:
        figures["test"] = evaluate(model, test.texts, test.labels)
    manifest.training = {
        "rows": len(train.texts) + len(fitted.estimate or ()),
        "vectors": inputs.vector_names,
        "encoder": encoder and {"name": encoder.files.name, "revision": encoder.files.revision},
        "device": device.type,
        "seconds": round(time.perf_counter() - started, 1),
        "best_epoch": fitted.best_epoch,
        "epochs": [asdict(epoch) for epoch in fitted.epochs],
        **fitted.notes,
        **{
            split: {"rows": each.rows, "accuracy": each.accuracy, "macro_f1": each.macro_f1}
            for split, each in figures.items()
        },
    }
    write_model(out, manifest, files)
    return figures


def _find_encoder(settings: Settings, texts: list[str], device: torch.device) -> Encoder | None:
    if not isinstance(settings, BlendSettings) or settings.pretrained == "none":
        return None
    name = default_encoder(texts) if settings.pretrained == "auto" else settings.pretrained
    return Encoder(fetch_encoder(name), device)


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
