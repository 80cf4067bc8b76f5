"""The architectures, by the name that `--arch` takes."""

from typing import NamedTuple

from fenlei_training.architectures.at_doucnn import AtDoucnn, AtDoucnnSettings, TextcnnSettings
from fenlei_training.architectures.blend.network import Blend, BlendSettings
from fenlei_training.architectures.cnnsvm import Cnnsvm, CnnsvmSettings
from fenlei_training.architectures.dac_rnn import DacRnn, DacRnnSettings
from fenlei_training.architectures.iablstm import Iablstm, IablstmSettings
from fenlei_training.architectures.mwmpcnn import Mwmpcnn, MwmpcnnSettings
from fenlei_training.layers.network import Network
from fenlei_training.settings import Settings


class Architecture(NamedTuple):
    network: type[Network]
    settings: type[Settings]


ARCHITECTURES = {
    "blend": Architecture(Blend, BlendSettings),
    "mwmpcnn": Architecture(Mwmpcnn, MwmpcnnSettings),
    "iablstm": Architecture(Iablstm, IablstmSettings),
    "at-doucnn": Architecture(AtDoucnn, AtDoucnnSettings),
    "textcnn": Architecture(AtDoucnn, TextcnnSettings),
    "dac-rnn": Architecture(DacRnn, DacRnnSettings),
    "cnnsvm": Architecture(Cnnsvm, CnnsvmSettings),
}
