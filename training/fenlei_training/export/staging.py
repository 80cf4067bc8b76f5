"""Makes a model folder from a trained network."""

import json
from pathlib import Path
from typing import Any

from fenlei.bundle import MANIFEST, Manifest, Probe, name_by_content
from fenlei.errors import ModelError
from fenlei.saving import write_model
from fenlei.tokenizer.fingerprints import pack_fingerprints
from fenlei_training.data.tasks import MultiLabel
from fenlei_training.export import export
from fenlei_training.export.explained import Explained
from fenlei_training.export.parity import check_parity
from fenlei_training.fitting.inputs import Inputs
from fenlei_training.fitting.trainer import Fitted
from fenlei_training.layers.recurrence import Recurrence

# Fixed texts, so that a model's folder holds none of its user's.
_PROBES = (
    "I can't find my card. It cost $1,250.50, so write to help@example.com!",
    "我們研究了２型糖尿病患者的Ｔ恤、電腦和中国经济发展，服务很好……",
)


def stage_model(
    folder: Path, fitted: Fitted, inputs: Inputs, **fields: Any
) -> tuple[Manifest, dict[str, bytes]]:
    """Export into a scratch folder and check it there. `fields` are the manifest's others."""
    tokenizer, vocabulary = inputs.tokenizer, inputs.vocabulary
    served = Explained(fitted.network, fitted.calibration, isinstance(inputs.task, MultiLabel))
    exported = export(served)
    words = json.dumps(vocabulary.words, ensure_ascii=False, indent=0).encode()
    trained_on = inputs.train_rows + inputs.dev_rows * fitted.trained_on_dev
    fingerprints = pack_fingerprints(row.words for row in trained_on)
    manifest = Manifest(
        task=inputs.task.name,
        labels=inputs.labels,
        fingerprints=name_by_content("fingerprints.bin", fingerprints),
        method=fitted.network.method,
        tokenizer=tokenizer.settings,
        buckets=vocabulary.buckets,
        standalone=sorted(vocabulary.standalone),
        probes=[
            Probe(text=text, ids=vocabulary.look_up(tokenizer.words(text))) for text in _PROBES
        ],
        vocabulary=name_by_content("vocabulary.json", words),
        weights=exported.weights,
        tables=exported.tables,
        graphs=exported.graphs,
        has_matrix=exported.has_matrix,
        is_heavy=exported.has_matrix
        or any(isinstance(each, Recurrence) for each in served.modules()),
        **fields,
    )
    files = {**exported.files, manifest.vocabulary: words, manifest.fingerprints: fingerprints}
    write_model(folder, manifest, files)
    try:
        check_parity(folder, manifest, served)
    except ModelError:
        (folder / MANIFEST).unlink()  # It must not pass for a finished model.
        raise
    return manifest, files
