"""What an architecture is given to fit, and what it gives back."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from fenlei.tokenizer.encoding import Lookup
from fenlei_training.data.dataset import Dataset, Resources
from fenlei_training.embeddings.pretrained.fetching import EncoderFiles
from fenlei_training.fitting.calibration import Calibration
from fenlei_training.fitting.distillation import Teacher
from fenlei_training.layers.network import Network
from fenlei_training.settings import TextSettings


@dataclass(frozen=True)
class Job[SettingsT: TextSettings]:
    architecture: str
    settings: SettingsT
    dataset: Dataset
    resources: Resources = field(default_factory=Resources)
    seed: int = 0
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    # False if the saved model is to be measured on the validation rows.
    may_train_on_validation: bool = False
    teacher: Teacher | None = None


@dataclass
class Fitted:
    # As it was carried out, with the settings that were left to the data filled in.
    job: Job[Any]
    network: Network
    vocabulary: Lookup
    window: int
    calibration: Calibration = field(default_factory=Calibration)
    # For the manifest's `training`.
    notes: dict[str, Any] = field(default_factory=dict)
    # Calibrated, and taken before any training on those rows.
    validation_logits: Tensor | None = None
    trained_on_validation: bool = False
    # Whether the validation logits come from cross-validation.
    is_cross_validated: bool = False

    def note_encoder(self, files: EncoderFiles) -> None:
        """Record the encoder by its name, since its folder is a path on this machine."""
        self.notes["encoder"] = {
            "name": files.name,
            "revision": files.revision,
            "license": files.licence,
        }
        settings = self.job.settings.model_copy(update={"pretrained": files.name})
        self.job = replace(self.job, settings=settings)
