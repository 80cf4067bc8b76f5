"""What a user might pick in place of fenlei, each as a way to train and a way to load.

A peer's library is imported only when it runs; requirements.txt lists them.
"""

import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.peers.encoders import Classify, load_in_torch, train_encoder
from benchmarks.peers.usual_recipe import cut
from fenlei import Classifier
from fenlei.tables.labelled import Labelled
from fenlei_training.analysis.baseline import Baseline
from fenlei_training.config import choose_settings
from fenlei_training.embeddings.pretrained.defaults import (
    ENGLISH,
    default_encoder,
)
from fenlei_training.embeddings.pretrained.fetching import fetch_encoder
from fenlei_training.pipeline import Plan, train_model


class Contestant(NamedTuple):
    train: Callable[[Labelled, Path], object]
    load: Callable[[Path], Classify]


def labels_of(rows: Labelled) -> list[str]:
    return [label for (label,) in rows.label_sets]


def is_english(rows: Labelled) -> bool:
    return default_encoder(rows.texts) == ENGLISH


def train_fenlei(rows: Labelled, folder: Path, architecture: str, **changes: str) -> None:
    plan = Plan(architecture, choose_settings(architecture, **changes), threads=1)
    train_model(plan, folder, rows, overwrite=True)


def load_fenlei(folder: Path, device: str = "cpu") -> Classify:
    model = Classifier.load(folder, device, threads=1)
    return lambda texts: [result.label for result in model.classify(texts, top_k=1)]


def fenlei(architecture: str, **changes: str) -> Contestant:
    return Contestant(partial(train_fenlei, architecture=architecture, **changes), load_fenlei)


def train_svm(rows: Labelled, folder: Path) -> None:
    (folder / "svm.pickle").write_bytes(pickle.dumps(Baseline(rows)))


def load_svm(folder: Path) -> Classify:
    model = pickle.loads((folder / "svm.pickle").read_bytes())
    return lambda texts: [label for (label,) in model.predict(texts)]


def _spaced(text: str) -> str:
    return " ".join(cut(text.lower())).replace("\n", " ")


def train_fasttext(rows: Labelled, folder: Path) -> None:
    """50 wide; epochs and n-grams are chosen on a tenth of the rows."""
    import fasttext

    pairs = zip(rows.texts, labels_of(rows), strict=True)
    lines = [f"__label__{label.replace(' ', '~')} {_spaced(text)}\n" for text, label in pairs]
    tenth = len(lines) // 10
    for name, part in {"all": lines, "dev": lines[:tenth], "train": lines[tenth:]}.items():
        (folder / name).write_text("".join(part), "utf-8")

    def fit(name: str, epoch: int, ngrams: int) -> object:
        return fasttext.train_supervised(
            str(folder / name),
            dim=50,
            lr=0.5,
            epoch=epoch,
            wordNgrams=ngrams,
            thread=1,
            verbose=0,
            bucket=500_000,
        )

    choices = [(epoch, ngrams) for epoch in (5, 25, 50) for ngrams in (1, 2)]
    best = max(choices, key=lambda each: fit("train", *each).test(str(folder / "dev"))[1])
    fit("all", *best).save_model(str(folder / "model.bin"))


def load_fasttext(folder: Path) -> Classify:
    import fasttext

    model = fasttext.load_model(str(folder / "model.bin"))
    return lambda texts: [
        best.removeprefix("__label__").replace("~", " ")
        for (best,) in model.predict(list(map(_spaced, texts)))[0]
    ]


def train_model2vec(rows: Labelled, folder: Path) -> None:
    """Distilled from the encoder that fenlei takes, then trained with its own defaults."""
    from model2vec import StaticModel
    from model2vec.distill import distill
    from model2vec.train import StaticModelForClassification

    encoder = fetch_encoder(default_encoder(rows.texts))
    static = folder.parent / f"model2vec_{encoder.revision}"
    if not static.exists():
        # Pieces of other scripts would only take time.
        unused = r"\[unused\d+\]|.*[\u00c0-\u1fff\u3040-\u30ff\uac00-\ud7af]"
        latin = "" if is_english(rows) else "|.*[A-Za-z]{5}"
        distill(str(encoder.folder), token_remove_pattern=unused + latin).save_pretrained(static)
    model = StaticModelForClassification.from_static_model(
        model=StaticModel.from_pretrained(static)
    )
    model.fit(rows.texts, labels_of(rows)).to_pipeline().save_pretrained(str(folder))


def load_model2vec(folder: Path) -> Classify:
    from model2vec.inference import StaticModelPipeline

    model = StaticModelPipeline.from_pretrained(str(folder))
    return lambda texts: list(map(str, model.predict(texts)))


CONTESTANTS = {
    "cascade": fenlei("cascade"),
    "best": fenlei("cascade", effort="best"),
    "blend": fenlei("blend"),
    "none": fenlei("blend", pretrained="none"),
    "svm": Contestant(train_svm, load_svm),
    "fasttext": Contestant(train_fasttext, load_fasttext),
    "model2vec": Contestant(train_model2vec, load_model2vec),
    "encoder": Contestant(train_encoder, load_in_torch),
}
