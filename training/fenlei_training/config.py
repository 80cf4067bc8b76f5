"""Chooses an architecture's settings: its recipe, then a config file, then options."""

import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fenlei.errors import SettingError, listed, quoted
from fenlei.tables.files import read_lines
from fenlei_training.architectures import ARCHITECTURES, Architecture
from fenlei_training.settings import TextSettings


def read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads("\n".join(line.rstrip("\r\n") for line in read_lines(path)))
    except tomllib.TOMLDecodeError as error:
        raise SettingError(
            f"{quoted(path)} is not TOML: {error}. Write one setting a line, such as epochs = 10."
        ) from error


def find_architecture(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise SettingError(f"--arch {quoted(name)} is not one of {listed(list(ARCHITECTURES))}.")
    return ARCHITECTURES[name]


def choose_settings(architecture: str, recipe: str = "default", /, **changes: Any) -> TextSettings:
    if recipe not in ("default", "paper"):
        raise SettingError(f"The recipe must be default or paper, not {quoted(recipe)}.")
    kind = find_architecture(architecture).settings
    if recipe == "paper" and kind.paper is None:
        raise SettingError(f"{architecture} has no paper. Add --arch, or leave out --recipe.")
    known = sorted(kind.model_fields)
    for name in changes:
        if name not in known:
            close = get_close_matches(name, known, n=1)
            remedy = f"Did you mean {close[0]!r}?" if close else f"It has: {', '.join(known)}."
            raise SettingError(f"{architecture} has no setting {quoted(name)}. {remedy}")
    try:
        return kind(**((recipe == "paper" and kind.paper) or {}) | changes)
    except ValidationError as error:
        fault = error.errors()[0]
        in_table = isinstance(changes.get(str(fault["loc"][0])), dict)
        name = ".".join(map(str, fault["loc"][: 1 + in_table]))
        raise SettingError(
            f"Setting {name!r} cannot be {quoted(fault['input'])}: {fault['msg']}."
        ) from error
