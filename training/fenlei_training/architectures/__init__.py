"""The architectures, by the name that `--arch` takes."""

from fenlei_training.architectures.iablstm import Iablstm
from fenlei_training.architectures.mwmpcnn import Mwmpcnn
from fenlei_training.architectures.network import Network

ARCHITECTURES: dict[str, type[Network]] = {
    "mwmpcnn": Mwmpcnn,
    "iablstm": Iablstm,
}
