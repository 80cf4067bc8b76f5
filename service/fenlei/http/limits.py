"""How much one request may ask for, and how much may wait."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    max_body_bytes: int = 10 * 1024 * 1024
    max_texts: int = 2048
    max_text_characters: int = 200_000
    max_request_characters: int = 1_000_000
    max_attention_characters: int = 200_000
    max_matrix_tokens: int = 256
    max_queued_characters: int = 4_000_000
    max_wait: float = 1
    body_timeout: float = 10
