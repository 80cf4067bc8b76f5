"""What the training commands share."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

import typer

from fenlei.errors import FenleiError

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a model that is there.")]
Pretrained = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|FOLDER|none",
        help="The encoder, by default one for the language. none trains blend without any.",
    ),
]
Effort = Annotated[
    Literal["fast", "normal", "best"] | None,
    typer.Option(help="fast is blend alone, normal adds a small encoder, and best a large one."),
]
Config = Annotated[
    Path | None, typer.Option(metavar="FILE.toml", help="Settings that replace the recipe's.")
]
Seed = Annotated[
    int | None, typer.Option(min=0, max=2**32 - 1, help="Fixes every random choice; 0 by default.")
]


def require_training_extra() -> None:
    needed = ("torch", "onnx", "sklearn", "transformers")
    if missing := [name for name in needed if find_spec(name) is None]:
        raise FenleiError(
            f"This command needs {', '.join(missing)}. In fenlei's source folder, run "
            '`make install-training`, or: pip install -c constraints.txt ".[training]"'
        )
