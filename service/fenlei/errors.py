"""Defines the errors that a user can fix. Each message names the cause and the remedy."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

Failure = Literal["incomplete", "damaged", "newer_format", "device", "unusable"]


class FenleiError(Exception):
    """The command line shows this error as one line, without a traceback."""


class DataError(FenleiError):
    """A table or another input file cannot be used as it is."""


class ModelError(FenleiError):
    """A model folder cannot be read or written."""

    def __init__(self, message: str, reason: Failure = "unusable") -> None:
        super().__init__(message)
        self.reason = reason


class DeviceError(FenleiError):
    """The requested device does not work."""


class SettingError(FenleiError):
    """An option has a value that cannot work."""


def quoted(name: object, longest: int = 60) -> str:
    """Quote a user's text for a message, shortened and with control characters escaped."""
    text = str(name)
    whole = len(text) <= longest or isinstance(name, Path)
    return repr(text if whole else text[:longest] + "...")


def listed(names: Sequence[object], most: int = 12) -> str:
    shown = ", ".join(map(quoted, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
