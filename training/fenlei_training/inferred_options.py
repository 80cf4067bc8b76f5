"""Works out the options of a model that did not record them, as those of format 1 did not."""

from typing import Any

from fenlei.bundle import Manifest
from fenlei_training.config import choose_settings, find_architecture
from fenlei_training.embeddings.pretrained.defaults import ENGLISH, MULTILINGUAL
from fenlei_training.planning import Record, split_vectors
from fenlei_training.settings import LARGE_SET, Settings

# Training fills these in, so their stored values do not tell what was asked for.
_FROM_THE_DATA = ("epochs", "batch_size", "follow_dev_shares", "train_on_held_out")


def infer_record(manifest: Manifest) -> Record:
    """Take each stored setting that the recipe would not have chosen by itself."""
    arch, notes = manifest.architecture, manifest.training
    kind = find_architecture(arch).settings
    known = {name: value for name, value in manifest.settings.items() if name in kind.model_fields}
    stored = choose_settings(arch, **known).model_dump()
    is_paper = kind.paper and all(stored[name] == value for name, value in kind.paper.items())
    recipe = "paper" if is_paper else "default"

    methods, vectors = split_vectors(
        [each for each in notes.get("vectors", ()) if each != "encoder"]
    )
    files = {"vectors": vectors, "teacher": [notes["teacher"]] if "teacher" in notes else []}
    if (notes.get("encoder") or {}).get("revision", "").startswith("sha256:"):
        files["pretrained"] = [stored.pop("pretrained")]
    elif stored["pretrained"] in (ENGLISH, MULTILINGUAL):
        stored["pretrained"] = "auto"

    # These two move the defaults of other settings.
    leading: dict[str, Any] = {
        name: stored[name] for name in ("effort", "pretrained") if name in stored
    }
    defaults = choose_settings(arch, recipe).model_dump()
    settings = {name: value for name, value in leading.items() if value != defaults[name]}
    usual = choose_settings(arch, recipe, **settings)
    choices: list[dict[str, Any]] = [usual.model_dump(), {"adversarial_step": 0}]
    if isinstance(usual, Settings):
        choices += [usual.for_size(1), usual.for_size(LARGE_SET + 1)]
    skipped = [*_FROM_THE_DATA, *["window"] * (manifest.task == "multi-label")]
    for name, value in stored.items():
        if name not in skipped and value not in [each[name] for each in choices if name in each]:
            settings[name] = value
    if not notes.get("encoder") and methods == [stored.get("vector_method")]:
        methods = []
    return Record(
        arch=arch,
        recipe=recipe,
        settings=settings,
        vector_methods=methods,
        files={option: names for option, names in files.items() if names},
    )
