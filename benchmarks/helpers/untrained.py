"""Models to time: a real vocabulary and random weights, which change no timing."""

from pathlib import Path

import torch

from fenlei.saving import write_model
from fenlei.tables.labelled import Labelled
from fenlei_training.architectures import ARCHITECTURES
from fenlei_training.config import choose_settings
from fenlei_training.data.dataset import Resources, prepare_dataset
from fenlei_training.export.staging import export_word_network, make_model
from fenlei_training.fitting.inputs import prepare_inputs
from fenlei_training.fitting.job import Fitted, Job


def write_untrained(
    rows: Labelled, folder: Path, architecture: str, recipe: str = "default", **changes: object
) -> None:
    torch.manual_seed(0)
    plain = {"vector_method": "random", "character_share": 0, "remove_stop_words": False}
    settings = choose_settings(architecture, recipe, **plain | changes)
    job = Job(architecture, settings, prepare_dataset(rows, None, Resources(), settings))
    inputs = prepare_inputs(job)
    network = ARCHITECTURES[architecture].network(settings, inputs.tables, len(job.dataset.labels))
    fitted = Fitted(job, network.eval(), inputs.vocabulary, settings.window)
    folder.mkdir(parents=True, exist_ok=True)
    write_model(folder, *make_model(fitted, export_word_network(fitted), {}))
