"""Models to time: a real vocabulary and random weights, which change no timing."""

from pathlib import Path

import torch

from fenlei.tables.labelled import Labelled
from fenlei_training.architectures import ARCHITECTURES
from fenlei_training.config import choose_settings
from fenlei_training.export.staging import stage_model
from fenlei_training.fitting.calibration import Calibration
from fenlei_training.fitting.inputs import Knowledge, prepare_inputs
from fenlei_training.fitting.trainer import Fitted


def write_untrained(
    rows: Labelled, folder: Path, architecture: str, recipe: str = "default", **changes: object
) -> None:
    torch.manual_seed(0)
    plain = {"vector_method": "random", "character_share": 0, "remove_stop_words": False}
    settings = choose_settings(architecture, recipe, **plain | changes)
    inputs = prepare_inputs(rows, None, Knowledge(), settings, seed=0)
    network = ARCHITECTURES[architecture].network(settings, inputs.tables, len(inputs.labels))
    stage_model(
        folder,
        Fitted(network.eval(), Calibration(), [], 0),
        inputs,
        architecture=architecture,
        settings=settings.model_dump(),
        seed=0,
        window=settings.window,
        text_columns=rows.text_columns,
        label_column=rows.label_column,
    )
