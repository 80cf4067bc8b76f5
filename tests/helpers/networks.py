"""Untrained networks whose every parameter matters."""

import numpy as np
import torch

from fenlei.tokenizer.vocabulary import RESERVED, Vocabulary
from fenlei_training.architectures import ARCHITECTURES
from fenlei_training.architectures.blend.wide.features import Features
from fenlei_training.architectures.blend.wide.layer import Wide
from fenlei_training.architectures.blend.wide.linear import Linear
from fenlei_training.config import choose_settings
from fenlei_training.data.dataset import Resources, prepare_dataset
from fenlei_training.fitting.job import Job
from fenlei_training.layers.word_table import WordTable

# Each paper's model, then its ablations.
VARIANTS = [
    ("mwmpcnn", {}),
    ("mwmpcnn", {"widths": [3]}),
    ("mwmpcnn", {"pooling": "max"}),
    ("iablstm", {}),
    ("iablstm", {"pooling": "mean"}),
    ("iablstm", {"pooling": "last"}),
    ("iablstm", {"directions": 1}),
    ("iablstm", {"directions": 1, "pooling": "last"}),
    ("at-doucnn", {}),
    ("at-doucnn", {"channels": 1}),
    ("at-doucnn", {"attention": False}),
    ("textcnn", {}),
    ("dac-rnn", {}),
    ("dac-rnn", {"attention": False}),
    ("dac-rnn", {"channels": "recurrent"}),
    ("dac-rnn", {"channels": "convolutional"}),
    ("cnnsvm", {}),
    ("cnnsvm", {"head": "softmax"}),
    ("cnnsvm", {"head": "naive-bayes"}),
]


def random_wide(words, labels, random):
    vocabulary = Vocabulary([*RESERVED, *(f"word{each}" for each in range(2, words))])
    texts = random.integers(1, words, (200, 9)).tolist()
    features = Features(vocabulary, texts, 256, labels)
    shapes = [(words, labels), (len(features.pair_keys), labels), labels]
    weights = (random.normal(size=shape).astype(np.float32) for shape in shapes)
    return Wide(features, Linear(*weights), most_pairs=10_000)


def random_network(name, words, vector_width, labels=5, **changes):
    """A second table is a little narrower than the first."""
    torch.manual_seed(0)
    settings = choose_settings(name, **changes)
    random = np.random.default_rng(0)
    tables = []
    for channel in range(settings.table_count):
        vectors = random.normal(size=(words, vector_width - channel)).astype(np.float32)
        vectors[0] = 0
        tables.append(WordTable(vectors, {}, 0))
    network = ARCHITECTURES[name].network(settings, tables, labels)
    if name == "blend":
        network.wide = random_wide(words, labels, random)
    for parameter_name, parameter in network.named_parameters():
        if "bias" in parameter_name:
            parameter.data.normal_(0, 0.3)
    return network.eval()


def make_job(rows, settings, resources=None):
    resources = resources or Resources()
    return Job("any", settings, prepare_dataset(rows, None, resources, settings), resources)


def quick_settings(name):
    """Settings with which an architecture learns the made-up reviews in a second or two."""
    fine_tuning = {"epochs": 10, "window": 64, "learning_rate": 0.003}
    words = {"epochs": 6, "window": 64, "vector_width": 32}
    return {
        "transformer": fine_tuning,
        "cascade": words | {"transformer": fine_tuning},
        "blend": words | {"pretrained": "none"},
    }.get(name, words)
