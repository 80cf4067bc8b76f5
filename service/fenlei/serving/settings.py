"""Declares the server's settings. Each is an option of `fenlei serve` and a FENLEI_* variable."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from fenlei.arguments import naming_arguments
from fenlei.errors import SettingError, quoted

_Limit = Annotated[int, Field(ge=1)]
_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[a-z0-9._:\[\]-]+")
# A browser leaves these ports out of the Origin header.
_DEFAULT_PORT = re.compile(r"^(http://.*):80$|^(https://.*):443$")


class Settings(BaseSettings):
    """An argument overrides the environment variable, which overrides the default."""

    model_config = SettingsConfigDict(
        env_prefix="FENLEI_", env_ignore_empty=True, frozen=True, use_attribute_docstrings=True
    )

    dir: Path | None = None
    """A model, or a folder of models. By default ./models, or else the demo models."""
    host: str = "127.0.0.1"
    """The address to listen on. 0.0.0.0 lets other machines in."""
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    """The port to listen on. 0 takes a free one."""
    device: Literal["auto", "cuda", "cpu"] = "auto"
    """auto uses CUDA when it works."""
    threads: Annotated[int | None, Field(ge=1, le=1024)] = None
    """Threads for inference. By default, the usable cores."""
    default_model: str | None = None
    """The model for requests that name none."""
    cors_origin: Annotated[list[str], NoDecode] = []
    """The origin of a web app that may call from a browser. Repeatable."""
    # The factory sees an empty variable too, which must be an error and not an open server.
    api_key: SecretStr | None = Field(default_factory=lambda: os.getenv("FENLEI_API_KEY"))  # type: ignore[assignment]
    api_key_file: Path | None = None
    """A file with the key that callers must send. Or set FENLEI_API_KEY."""
    log_format: Literal["text", "json"] = "text"
    """The format of log lines."""
    access_log: bool = False
    """Log a line for each request with texts."""
    stop_delay: Annotated[int, Field(ge=0)] = 1
    """Seconds to keep serving after SIGTERM."""
    max_body_bytes: _Limit = 10 * 2**20
    """The most bytes in a request's body."""
    max_texts: _Limit = 2048
    """The most texts in a request."""
    max_text_characters: _Limit = 200_000
    """The most characters in one text."""
    max_request_characters: _Limit = 1_000_000
    """The most characters in a request to /classify. A slow model lowers the default."""
    max_attention_characters: _Limit = 200_000
    """The most characters in a request to /attention. A slow model lowers the default."""
    max_transformer_tokens: int = Field(
        default=20_000, ge=1, description="The most tokens for a transformer in a request."
    )
    max_matrix_tokens: _Limit = 256
    """The most tokens in a request for a matrix."""
    max_queued_characters: _Limit = 4_000_000
    """The most characters in all open requests. Further requests get 429."""
    max_wait: Annotated[float, Field(ge=0)] = 1
    """Seconds of work that may wait for a model. Further requests get 429."""
    body_timeout: Annotated[float, Field(ge=0.1)] = 10
    """Seconds for a request to arrive."""

    @field_validator("cors_origin", mode="before")
    @classmethod
    @naming_arguments()
    def _normalize_origins(cls, values: str | list[str]) -> list[str]:
        """Spell origins as a browser does, because they are compared letter by letter."""
        origins = []
        joined = values if isinstance(values, str) else " ".join(values)
        for value in joined.replace(",", " ").split():
            origin = _DEFAULT_PORT.sub(r"\1\2", value.lower().rstrip("/"))
            if not _ORIGIN.fullmatch(origin):
                raise SettingError(
                    f"--cors-origin {quoted(value)} is not an origin. "
                    "Give a scheme and a host with no path, such as https://app.example.com."
                )
            origins.append(origin)
        return origins

    def read_key(self) -> bytes | None:
        """Return the bearer key that callers must send, or None if the server is open."""
        if self.api_key_file is not None:
            if self.api_key is not None:
                raise SettingError("FENLEI_API_KEY and --api-key-file are both set. Keep one.")
            key = self.api_key_file.read_text("utf-8-sig", "replace")
        elif self.api_key is not None:
            key = self.api_key.get_secret_value()
        else:
            return None
        if not re.fullmatch(r"\s*[!-~]+\s*", key):
            source = quoted(self.api_key_file) if self.api_key_file else "FENLEI_API_KEY"
            raise SettingError(
                f"The key in {source} is empty, or has characters that a header cannot carry. "
                "Use ASCII letters, digits and punctuation, with no spaces."
            )
        return key.strip().encode()
