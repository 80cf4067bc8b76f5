"""Exports a fitted network with its vocabulary, and makes a model's manifest and files."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from fenlei.bundle import Manifest, Probe, Stage, name_by_content
from fenlei.tokenizer.fingerprints import pack_fingerprints
from fenlei.tokenizer.vocabulary import Vocabulary
from fenlei_training.export import export
from fenlei_training.export.explained import Explained
from fenlei_training.export.parity import check_parity
from fenlei_training.fitting.job import Fitted
from fenlei_training.layers.recurrence import Recurrence

# Fixed texts, so that a model's folder holds none of its user's.
_PROBES = (
    "I can't find my card. It cost $1,250.50, so write to help@example.com!",
    "我們研究了２型糖尿病患者的Ｔ恤、電腦和中国经济发展，服务很好……",
)


class Staged(NamedTuple):
    """The manifest's fields that describe the networks, and the files that they name."""

    fields: dict[str, Any]
    files: dict[str, bytes]


def export_word_network(fitted: Fitted) -> Staged:
    vocabulary = fitted.vocabulary
    assert isinstance(vocabulary, Vocabulary)
    words = json.dumps(vocabulary.words, ensure_ascii=False, indent=0).encode()
    standalone = sorted(vocabulary.standalone)
    return export_stage(fitted, words, buckets=vocabulary.buckets, standalone=standalone)


def export_stage(fitted: Fitted, vocabulary: bytes, **fields: Any) -> Staged:
    """Export the graphs and check them against torch. `fields` are the stage's others."""
    dataset = fitted.job.dataset
    network = Explained(fitted.network, fitted.calibration, dataset.source.is_multi)
    exported = export(network)
    words = (dataset.tokenizer.words(text) for text in _PROBES)
    ids = map(fitted.vocabulary.look_up, words)
    stage = Stage(
        tokenizer=dataset.tokenizer.settings,
        window=fitted.window,
        probes=[Probe(text=text, ids=own) for text, own in zip(_PROBES, ids, strict=True)],
        vocabulary=name_by_content("vocabulary.json", vocabulary),
        weights=exported.weights,
        tables=exported.tables,
        graphs=exported.graphs,
        has_matrix=exported.has_matrix,
        is_heavy=exported.has_matrix
        or any(isinstance(each, Recurrence) for each in network.modules()),
        **fields,
    )
    check_parity(stage, exported.files, network, len(fitted.vocabulary))
    return Staged(dict(stage), {**exported.files, stage.vocabulary: vocabulary})


def make_model(
    fitted: Fitted, staged: Staged, thresholds: Mapping[str, float]
) -> tuple[Manifest, dict[str, bytes]]:
    job, dataset = fitted.job, fitted.job.dataset
    trained_on = dataset.train + dataset.validation * fitted.trained_on_validation
    fingerprints = pack_fingerprints(row.words for row in trained_on)
    manifest = Manifest(
        task=dataset.task.name,
        architecture=job.architecture,
        settings=job.settings.model_dump(),
        seed=job.seed,
        method=fitted.network.method,
        labels=dataset.labels,
        thresholds=dict(thresholds),
        text_columns=dataset.source.text_columns,
        label_column=dataset.source.label_column,
        label_separator=dataset.source.separator,
        training={"rows": len(trained_on), "device": job.device.type, **fitted.notes},
        fingerprints=name_by_content("fingerprints.bin", fingerprints),
        **staged.fields,
    )
    return manifest, {**staged.files, manifest.fingerprints: fingerprints}
