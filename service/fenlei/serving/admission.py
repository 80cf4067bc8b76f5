"""The one place that refuses requests for overload, before any text is tokenized."""

from dataclasses import dataclass

from fenlei.inference.engine import Run
from fenlei.serving.batching import Clock, EngineQueue, MovingRatio
from fenlei.serving.errors import RequestError
from fenlei.serving.settings import Settings

# This many waiting characters are always allowed, so that a short stall causes no refusals. An
# engine with small batches is slow, and gets as many as fill this number of its batches.
_ALWAYS_ALLOWED, _ALWAYS_ALLOWED_BATCHES = 100_000, 25
# The memory that an open request needs besides its texts, in characters.
_REQUEST_MEMORY = 500
# All unfinished uploads together may take this many of the largest, or else this many bytes.
_LARGEST_UPLOADS, _UPLOAD_BYTES = 8, 64 * 2**20


@dataclass
class _FirstStage:
    """The characters that wait for the tokenizer and the first engine, and how fast they pass."""

    rate: MovingRatio
    characters: int = 0
    measured_at: float = 0


class Backlog:
    """Estimates how long a model's admitted work will take, from measured rates.

    Small and large requests are counted apart, because small ones go first. Sizes are characters.
    """

    def __init__(self, queues: list[EngineQueue], max_batch_tokens: int, clock: Clock) -> None:
        self._clock = clock
        self._always_allowed = min(_ALWAYS_ALLOWED, _ALWAYS_ALLOWED_BATCHES * max_batch_tokens)
        guess = (self._always_allowed / 20, 0.02)  # A cautious first rate, with little weight.
        self._first = {is_small: _FirstStage(MovingRatio(*guess)) for is_small in (True, False)}
        # For each later engine, the tokens that reach it for each admitted character. Callers
        # with large requests may send other kinds of text than those with small ones.
        self._later = {
            is_small: [(queue, MovingRatio(250, 1000, memory=50_000)) for queue in queues[1:]]
            for is_small in (True, False)
        }

    def add(self, size: int, is_small: bool) -> None:
        stage = self._first[is_small]
        if not stage.characters:
            stage.measured_at = self._clock()
        stage.characters += size

    def remove(self, size: int, is_small: bool) -> None:
        self._first[is_small].characters -= size

    def measure(self, size: int, is_small: bool, next_run: Run | None) -> None:
        """Note that this much work has passed the first engine, and what it needs of another."""
        stage, now = self._first[is_small], self._clock()
        stage.rate.add(size, now - stage.measured_at)
        stage.measured_at = now
        for engine, (_, tokens_per_character) in enumerate(self._later[is_small], 1):
            windows = next_run.windows if next_run and next_run.engine == engine else []
            tokens_per_character.add(sum(map(len, windows)), size)

    def expected_wait(self, is_small: bool) -> float:
        """Return the seconds of work that wait for the engine that is furthest behind."""
        stage = self._first[is_small]
        wait = stage.characters / stage.rate.value if stage.characters > self._always_allowed else 0
        for queue, tokens_per_character in self._later[is_small]:
            on_the_way = stage.characters * tokens_per_character.value
            seconds = on_the_way / queue.tokens_per_second["classify"].value
            wait = max(wait, queue.expected_wait(is_small) + seconds)
        return wait


class Admission:
    """Bounds the time that a request waits, and the memory that all open requests hold."""

    def __init__(self, settings: Settings) -> None:
        self.open_requests = 0
        # Whether the latest request was refused. Only then is it worth checking small ones early.
        self.is_refusing = False
        self._characters = 0
        self._max_characters = settings.max_queued_characters
        self._max_wait = {True: settings.max_wait / 2, False: settings.max_wait}
        self._free_bytes = max(_UPLOAD_BYTES, _LARGEST_UPLOADS * settings.max_body_bytes)

    def check_early(self, backlogs: list[Backlog], is_small: bool) -> None:
        """Refuse an unparsed request if every model that it may be for is too far behind."""
        if self.open_requests and backlogs:
            for backlog in backlogs:
                if backlog.expected_wait(is_small) <= self._max_wait[is_small]:
                    return
            raise _overloaded()

    def admit(self, backlog: Backlog, size: int, is_small: bool) -> None:
        """An idle server takes any request. Large ones leave a quarter of the memory to others."""
        characters = self._characters + size + _REQUEST_MEMORY
        self.is_refusing = self.open_requests > 0 and (
            backlog.expected_wait(is_small) > self._max_wait[is_small]
            or characters > self._max_characters * (1 if is_small else 0.75)
        )
        if self.is_refusing:
            raise _overloaded()
        self.open_requests += 1
        self._characters = characters

    def release(self, size: int) -> None:
        self.open_requests -= 1
        self._characters -= size + _REQUEST_MEMORY

    def reserve_bytes(self, count: int) -> None:
        """Reserve memory for a part of a request that is still arriving."""
        if count > self._free_bytes:
            raise _overloaded()
        self._free_bytes -= count

    def release_bytes(self, count: int) -> None:
        self._free_bytes += count


def _overloaded() -> RequestError:
    return RequestError("overloaded", "The queue is full. Try again in a second.")
