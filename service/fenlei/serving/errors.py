"""The reasons for which a request can fail."""

from typing import Literal

Code = Literal[
    "bad_json",
    "unauthorized",
    "unknown_model",
    "not_found",
    "method_not_allowed",
    "timeout",
    "too_large",
    "bad_field",
    "model_required",
    "overloaded",
    "internal",
    "unavailable",
]


class RequestError(Exception):
    """The caller gets the code and the message, which names the cause and the remedy."""

    def __init__(self, code: Code, message: str) -> None:
        self.code, self.message = code, message


def too_large(cause: str, limit: int, option: str) -> RequestError:
    return RequestError(
        "too_large", f"{cause}; the limit is {limit:,}. Send less at a time, or raise --{option}."
    )
