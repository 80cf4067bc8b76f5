"""Finds an encoder's files: in a folder, in the cache or on the model hub."""

import hashlib
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import NamedTuple

from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url, snapshot_download

from fenlei.errors import SettingError, quoted

logger = logging.getLogger(__name__)

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_WEIGHTS = "model.safetensors"
_NEEDED = ("config.json", "tokenizer.json", _WEIGHTS)
_FILES = [*_NEEDED, "tokenizer_config.json", "special_tokens_map.json"]
_MOST_SECONDS_TO_CONNECT = 5
_REMEDY = (
    "Set HF_ENDPOINT to a mirror of the Hugging Face hub, give --pretrained a folder that holds "
    "the encoder, or train a less accurate model with --pretrained none."
)


class EncoderFiles(NamedTuple):
    name: str
    revision: str
    folder: Path


def default_encoder(texts: Sequence[str]) -> str:
    """The English one, unless one text in twenty is largely in another script."""
    sample = texts[:: 1 + len(texts) // 2000]
    foreign = sum(
        4 * sum(not each.isascii() and each.isalpha() for each in text[:500]) > len(text[:500])
        for text in sample
    )
    return MULTILINGUAL if 20 * foreign >= len(sample) else ENGLISH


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


def _check_complete(folder: Path, name: str) -> None:
    if missing := [each for each in _NEEDED if not (folder / each).is_file()]:
        raise SettingError(
            f"The encoder {quoted(name)} has no {' or '.join(missing)}. Give --pretrained a "
            "BERT-like encoder saved by transformers, with its weights as safetensors."
        )


def _from_cache(name: str) -> Path | None:
    with suppress(OSError, ValueError):
        folder = Path(snapshot_download(name, allow_patterns=_FILES, local_files_only=True))
        if all((folder / each).is_file() for each in _NEEDED):
            return folder
    return None


def _download(name: str) -> Path:
    # Read now: a notebook may have imported the hub's client before the mirror was named.
    mirror = os.environ.get("HF_ENDPOINT", "").rstrip("/") or None
    if mirror:  # hf_xet would fetch the weights from its own host, and not from the mirror.
        constants.HF_HUB_DISABLE_XET = True
    try:
        _knock(hf_hub_url(name, _NEEDED[0], endpoint=mirror))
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
