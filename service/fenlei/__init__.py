"""Fast text classification for Chinese and English that shows which words decided."""

import os
from typing import TYPE_CHECKING

# ONNX Runtime reads this when it is imported; its API switch comes too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from fenlei.classifier import Classifier

__all__ = ["Classifier"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that `fenlei --help` does not wait for ONNX Runtime.
    if name == "Classifier":
        from fenlei.classifier import Classifier

        return Classifier
    raise AttributeError(f"module 'fenlei' has no attribute {name!r}")
