"""The architectures, by the name that `--arch` takes."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fenlei_training.architectures.at_doucnn import AtDoucnn, AtDoucnnSettings, TextcnnSettings
from fenlei_training.architectures.blend.fitting import fit_blend
from fenlei_training.architectures.blend.network import Blend, BlendSettings
from fenlei_training.architectures.cascade.fitting import (
    CascadeSettings,
    export_cascade,
    fit_cascade,
)
from fenlei_training.architectures.cnnsvm import Cnnsvm, CnnsvmSettings
from fenlei_training.architectures.dac_rnn import DacRnn, DacRnnSettings
from fenlei_training.architectures.from_names.fitting import fit_from_names
from fenlei_training.architectures.iablstm import Iablstm, IablstmSettings
from fenlei_training.architectures.mwmpcnn import Mwmpcnn, MwmpcnnSettings
from fenlei_training.architectures.transformer.fitting import export_transformer, fit_transformer
from fenlei_training.architectures.transformer.network import Transformer
from fenlei_training.architectures.transformer.settings import TransformerSettings
from fenlei_training.export.staging import Staged, export_word_network
from fenlei_training.fitting.job import Fitted, Job
from fenlei_training.fitting.trainer import fit_network
from fenlei_training.layers.network import Network
from fenlei_training.settings import TextSettings


class Architecture(NamedTuple):
    network: type[Network]
    settings: type[TextSettings]
    fit: Callable[[type[Network], Job[Any]], Fitted] = fit_network
    export: Callable[[Fitted], Staged] = export_word_network
    # Whether it trains for so long that `compare` takes it only when it is named.
    is_slow: bool = False
    # What it is in place of `fit`, when the labels are listed and few rows have one.
    fit_with_few_labels: Callable[[Job[Any]], Fitted] | None = None


ARCHITECTURES = {
    "cascade": Architecture(
        Blend,
        CascadeSettings,
        fit_cascade,
        export_cascade,
        is_slow=True,
        fit_with_few_labels=fit_from_names,
    ),
    "transformer": Architecture(
        Transformer,
        TransformerSettings,
        fit_transformer,
        export_transformer,
        is_slow=True,
        fit_with_few_labels=fit_from_names,
    ),
    "blend": Architecture(Blend, BlendSettings, fit_blend),
    "mwmpcnn": Architecture(Mwmpcnn, MwmpcnnSettings),
    "iablstm": Architecture(Iablstm, IablstmSettings),
    "at-doucnn": Architecture(AtDoucnn, AtDoucnnSettings),
    "textcnn": Architecture(AtDoucnn, TextcnnSettings),
    "dac-rnn": Architecture(DacRnn, DacRnnSettings),
    "cnnsvm": Architecture(Cnnsvm, CnnsvmSettings),
}
