"""Which models a server has, and which one a request means."""

import logging
from pathlib import Path

from fenlei.bundle import holds_model
from fenlei.classifier import Classifier
from fenlei.errors import ModelError, SettingError, listed, quoted
from fenlei.http.errors import RequestError
from fenlei.http.metrics import Metrics
from fenlei.http.served import ServedModel

logger = logging.getLogger(__name__)

DEMO_FOLDER = Path(__file__).parent.parent / "demo"
_DEFAULT_DEMO = "banking-en"


def find_models(folder: Path) -> list[Path]:
    """The folder itself if it is a model, else the models in it."""
    if holds_model(folder):
        return [folder]
    inside = sorted(folder.iterdir()) if folder.is_dir() else []
    return [path for path in inside if not path.name.startswith(".") and holds_model(path)]


class LoadedModels:
    def __init__(self, classifiers: list[Classifier], default: str | None = None) -> None:
        self.metrics = Metrics()
        self.served = {model.name: ServedModel(model, self.metrics) for model in classifiers}
        self._names = listed(list(self.served), most=100)
        if default is not None and default not in self.served:
            raise SettingError(f"--default-model {quoted(default)} is not one of {self._names}.")
        self.default = classifiers[0].name if len(classifiers) == 1 else default

    def choose(self, name: str | None) -> ServedModel:
        if name is None and (name := self.default) is None:
            raise RequestError("model_required", f"Add the field 'model', one of: {self._names}.")
        if model := self.served.get(name):
            return model
        raise RequestError(
            "unknown_model", f"There is no model {quoted(name)}. Use one of: {self._names}."
        )


def load_models(
    folder: Path | None, default: str | None, device: str, threads: int | None
) -> LoadedModels:
    if folder is None:
        folder = Path("models")
        if not find_models(folder):
            logger.info("There is no model in ./models, so these are the demo models")
            folder, default = DEMO_FOLDER, default or _DEFAULT_DEMO
    paths = find_models(folder)
    if not paths:
        cause = "holds no model" if folder.is_dir() else "is not a folder"
        raise ModelError(
            f"{quoted(folder)} {cause}. Give a folder made by `fenlei train`, or its parent."
        )
    classifiers = []
    for path in paths:
        model = Classifier.load(path, device, threads)
        logger.info(
            "Loaded %s (%s, %d labels, version %s) on device %s",
            *(quoted(model.name), model.manifest.architecture, len(model.labels)),
            *(model.version, model.device),
        )
        classifiers.append(model)
    return LoadedModels(classifiers, default)
