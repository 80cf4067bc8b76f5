"""Bounds a model's waiting work by how long it will take."""

from time import perf_counter

# So little is always taken, whatever a passing stall has made of the measured rate.
_ALWAYS_TAKEN = 100_000
# A cautious first rate, of little weight: so many characters in so many seconds.
_FIRST_SIZE, _FIRST_SECONDS = 5_000, 0.02


class Lane:
    """Sizes are in characters. The rate is that of about the last second in which it had work."""

    def __init__(self, longest_wait: float) -> None:
        self._longest_wait = longest_wait
        self._waiting = 0
        self._size, self._seconds = float(_FIRST_SIZE), _FIRST_SECONDS
        self._measured_at = 0.0

    def is_full(self) -> bool:
        return (
            self._waiting > _ALWAYS_TAKEN
            and self._waiting * self._seconds > self._longest_wait * self._size
        )

    def enter(self, size: int) -> None:
        if not self._waiting:
            self._measured_at = perf_counter()
        self._waiting += size

    def leave(self, size: int, is_done: bool) -> None:
        self._waiting -= size
        if is_done:
            now = perf_counter()
            elapsed, self._measured_at = now - self._measured_at, now
            self._size = self._size / (1 + elapsed) + size
            self._seconds = self._seconds / (1 + elapsed) + elapsed
