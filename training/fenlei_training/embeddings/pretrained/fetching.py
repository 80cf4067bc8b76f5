"""Finds an encoder's files: in a folder, in the cache or on the model hub."""

import hashlib
import json
import logging
import os
from contextlib import suppress
from itertools import chain
from pathlib import Path
from threading import Thread
from typing import Any, NamedTuple

from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    hf_hub_url,
    metadata_load,
    snapshot_download,
)

from fenlei.errors import SettingError, quoted
from fenlei_training.embeddings.pretrained.defaults import LICENCES

logger = logging.getLogger(__name__)

_WEIGHTS = "model.safetensors"
_CONFIG = "config.json"
# One file of each group is needed.
_NEEDED = ((_CONFIG,), ("tokenizer.json", "vocab.txt"), (_WEIGHTS,))
_FILES = [*chain(*_NEEDED), "tokenizer_config.json", "special_tokens_map.json", "README.md"]
_MOST_SECONDS_TO_CONNECT = 5
_LONGEST_TIMEOUT = 24 * 3600
_REMEDY = (
    "Set HF_ENDPOINT to a mirror of the Hugging Face hub, give --pretrained a folder that holds "
    "the encoder, or train a less accurate model with --pretrained none."
)


class EncoderFiles(NamedTuple):
    name: str
    revision: str
    folder: Path

    @property
    def config(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / _CONFIG).read_bytes()))
        except (ValueError, TypeError) as error:
            raise SettingError(
                f"The {_CONFIG} of the encoder {quoted(self.name, 100)} is damaged. Copy it again."
            ) from error

    @property
    def model_type(self) -> str:
        return str(self.config.get("model_type"))

    @property
    def licence(self) -> str:
        """As the encoder's model card states it."""
        with suppress(Exception):  # A card may be missing, or not be YAML.
            return str((metadata_load(self.folder / "README.md") or {})["license"])
        return LICENCES.get(self.name, "not stated")


def fetch_encoder(name: str) -> EncoderFiles:
    folder = Path(name).expanduser()
    if folder.is_dir():
        _check_complete(folder, name)
        with (folder / _WEIGHTS).open("rb") as weights:
            digest = hashlib.file_digest(weights, "sha256").hexdigest()
        return EncoderFiles(folder.resolve().name, f"sha256:{digest}", folder)
    folder = _from_cache(name) or _download(name)
    _check_complete(folder, name)
    return EncoderFiles(name, folder.name, folder)


def _missing(folder: Path) -> list[str]:
    return [own[0] for own in _NEEDED if not any((folder / each).is_file() for each in own)]


def _check_complete(folder: Path, name: str) -> None:
    if missing := _missing(folder):
        raise SettingError(
            f"The encoder {quoted(name)} has no {' or '.join(missing)}. Give --pretrained a "
            "BERT-like encoder saved by transformers, with its weights as safetensors."
        )


def _from_cache(name: str) -> Path | None:
    with suppress(OSError, ValueError):
        folder = Path(snapshot_download(name, allow_patterns=_FILES, local_files_only=True))
        if not _missing(folder):
            return folder
    return None


def _download(name: str) -> Path:
    # Read now: a notebook may have imported the hub's client before the mirror was named.
    mirror = os.environ.get("HF_ENDPOINT", "").rstrip("/") or None
    if mirror:  # hf_xet would fetch the weights from its own host, and not from the mirror.
        constants.HF_HUB_DISABLE_XET = True
    # A huge number is a usual way to say "no timeout", but a socket refuses one of over 24 days.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_TIMEOUT)
    try:
        _knock(hf_hub_url(name, _CONFIG, endpoint=mirror))
        logger.info("Downloading the encoder %s, once", quoted(name, 100))
        return Path(snapshot_download(name, allow_patterns=_FILES, endpoint=mirror))
    except Exception as error:  # The client's errors share no narrower base.
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP status {status}" if status else quoted(" ".join(str(error).split()), 120)
        raise SettingError(
            f"{quoted(name, 100)} is not a folder, and cannot be downloaded from "
            f"{mirror or constants.ENDPOINT} ({cause}). {_REMEDY}"
        ) from error


def _knock(url: str) -> None:
    """Asks from a thread, because a blocked name look-up outlasts the client's own time limit."""
    outcome: list[Exception | None] = []

    def ask() -> None:
        try:
            get_hf_file_metadata(url, timeout=_MOST_SECONDS_TO_CONNECT)
            outcome.append(None)
        except Exception as error:
            outcome.append(error)

    thread = Thread(target=ask, daemon=True)
    thread.start()
    thread.join(_MOST_SECONDS_TO_CONNECT)
    if error := outcome[0] if outcome else TimeoutError("no answer"):
        raise error
