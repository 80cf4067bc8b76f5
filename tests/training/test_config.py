import re

import pytest
import torch

from fenlei.errors import SettingError
from fenlei_training.architectures import ARCHITECTURES
from fenlei_training.config import choose_settings
from fenlei_training.fitting.optimizers import Optimizers
from fenlei_training.fitting.sizing import with_sizes
from tests.helpers.networks import random_network
from tests.helpers.paths import ROOT


def test_a_change_wins_over_the_recipe():
    settings = choose_settings("iablstm", "paper", units=7)
    assert (settings.units, settings.l2, settings.window) == (7, 0.001, 300)
    assert choose_settings("iablstm").l2 == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"filtres": 3}, "no setting 'filtres'. Did you mean 'filters'"),
        ({"units": 3}, "mwmpcnn has no setting 'units'"),
        ({"filters": 0}, "'filters' cannot be '0'"),
        ({"widths": []}, "'widths'"),
        ({"input_dropout": 1}, "less than 1"),
        ({"pooling": "median"}, "'both' or 'max'"),
    ],
)
def test_a_wrong_setting_is_an_error(changes, message):
    with pytest.raises(SettingError, match=message):
        choose_settings("mwmpcnn", **changes)


def test_long_texts_get_no_adversarial_step_unless_it_is_asked_for():
    short, long = [[2] * 20] * 100, [[2] * 200] * 100
    assert with_sizes(choose_settings("mwmpcnn"), short).adversarial_step > 0
    assert with_sizes(choose_settings("mwmpcnn"), long).adversarial_step == 0
    asked = choose_settings("mwmpcnn", adversarial_step=0.07)
    assert with_sizes(asked, long).adversarial_step == 0.07


def test_the_docs_name_every_setting():
    page = (ROOT / "docs/settings.md").read_text("utf-8")
    names = {name for each in ARCHITECTURES.values() for name in each.settings.model_fields}
    assert names <= set(re.findall(r"`(\w+)`", page))


@pytest.mark.parametrize(("unit", "moved"), [("steps", 1 + 1 + 0.5 + 0.5 + 0.25), ("epochs", 5)])
def test_the_learning_rate_decays_by_its_unit(unit, moved):
    changes = {"optimizer": "sgd", "learning_rate": 1, "decay_rate": 0.5, "decay_every": 2}
    network = random_network("iablstm", 4, 4)
    optimizers = Optimizers(network, choose_settings("iablstm", decay_unit=unit, **changes))
    bias = network.head[-1].bias
    before = bias.detach().clone()
    for _ in range(5):
        optimizers.step(bias.sum())
    assert torch.allclose(before - bias, torch.tensor(float(moved)))
