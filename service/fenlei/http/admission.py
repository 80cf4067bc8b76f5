"""Decides whether a request is taken, before any of it is tokenized."""

from itertools import accumulate

from fenlei.bundle import Job
from fenlei.classifier import Classifier
from fenlei.http.errors import RequestError
from fenlei.http.limits import Limits
from fenlei.inference.options import Options
from fenlei.tokenizer import PIECE_CHARACTERS, cut_pieces
from fenlei.tokenizer.windows import TEXT_OVERHEAD

# A request up to this size is answered in one step; a larger one takes turns.
SMALL_REQUEST = PIECE_CHARACTERS
# What an open request holds beyond its texts, in characters.
_REQUEST_OVERHEAD = 500


def measure_request(job: Job, texts: list[str], limits: Limits) -> int:
    """The request's size for the queue, unless it is past a limit."""
    if len(texts) > limits.max_texts:
        raise too_large(f"The request has {len(texts):,} texts", limits.max_texts, "max-texts")
    characters = sum(map(len, texts))
    if characters > limits.max_text_characters:
        for position, text in enumerate(texts):
            if len(text) > limits.max_text_characters:
                cause = f"Text {position + 1} has {len(text):,} characters"
                raise too_large(cause, limits.max_text_characters, "max-text-characters")
    if job == "attention":
        limit, option = limits.max_attention_characters, "max-attention-characters"
    else:
        limit, option = limits.max_request_characters, "max-request-characters"
    if characters > limit:
        raise too_large(f"The request has {characters:,} characters", limit, option)
    return characters + TEXT_OVERHEAD * len(texts)


def check_question(model: Classifier, question: Options, texts: list[str], limits: Limits) -> None:
    try:
        question.check(model.manifest)
    except ValueError as error:
        raise RequestError("bad_field", str(error)) from None
    if not question.matrix:
        return
    # A matrix is quadratic in its tokens, so they are counted, but only as far as the limit.
    pieces = (piece for text in texts for piece in cut_pieces(text))
    counts = (len(model.tokenizer.words(piece)) for piece in pieces)
    if any(total > limits.max_matrix_tokens for total in accumulate(counts)):
        cause = "The request has too many tokens for 'matrix'"
        raise too_large(cause, limits.max_matrix_tokens, "max-matrix-tokens")


def overloaded() -> RequestError:
    message = "The queue is full. Try again in a second."
    return RequestError("overloaded", message, {"retry-after": "1"})


def too_large(cause: str, limit: int, option: str) -> RequestError:
    return RequestError(
        "too_large", f"{cause}; the limit is {limit:,}. Send less at a time, or raise --{option}."
    )


class Queue:
    """Bounds the memory of all work that has been admitted and is not yet answered."""

    def __init__(self, limits: Limits) -> None:
        self.requests = 0
        self._size = 0
        self._capacity = limits.max_queued_characters

    def enter(self, size: int) -> None:
        """An idle server takes any request. Large ones leave a quarter free for small ones."""
        capacity = self._capacity if size <= SMALL_REQUEST else self._capacity * 3 // 4
        if self.requests and self._size + size + _REQUEST_OVERHEAD > capacity:
            raise overloaded()
        self.requests += 1
        self._size += size + _REQUEST_OVERHEAD

    def leave(self, size: int) -> None:
        self.requests -= 1
        self._size -= size + _REQUEST_OVERHEAD
