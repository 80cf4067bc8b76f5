"""Makes a model folder from a trained network."""

import json
from pathlib import Path
from typing import Any

from fenlei.bundle import Manifest, Probe, name_by_content, write_model
from fenlei.tokenizer import Tokenizer
from fenlei.tokenizer.vocabulary import Vocabulary
from fenlei_training.export import export
from fenlei_training.export.parity import check_parity
from fenlei_training.export.served import Served
from fenlei_training.fit import Fitted

# Fixed texts, so that a model's folder holds none of its user's.
_PROBES = (
    "I can't find my card. It cost $1,250.50, so write to help@example.com!",
    "我們研究了２型糖尿病患者的Ｔ恤、電腦和中国经济发展，服务很好……",
)


def stage_model(
    folder: Path, fitted: Fitted, tokenizer: Tokenizer, vocabulary: Vocabulary, **fields: Any
) -> tuple[Manifest, dict[str, bytes]]:
    """Export into a scratch folder and check it there. `fields` are the manifest's others."""
    served = Served(fitted.network, fitted.calibration)
    exported = export(served)
    words = json.dumps(vocabulary.words, ensure_ascii=False, indent=0).encode()
    manifest = Manifest(
        method=fitted.network.method,
        tokenizer=tokenizer.settings,
        probes=[
            Probe(text=text, ids=vocabulary.look_up(tokenizer.words(text))) for text in _PROBES
        ],
        vocabulary=name_by_content("vocabulary.json", words),
        weights=exported.weights,
        graphs=exported.graphs,
        has_matrix=exported.has_matrix,
        **fields,
    )
    files = {**exported.files, manifest.vocabulary: words}
    write_model(folder, manifest, files)
    for name in sorted(exported.files.keys() - {exported.weights}):
        check_parity(folder / name, served, manifest.window)
    return manifest, files
