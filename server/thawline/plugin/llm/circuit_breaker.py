import math
import time


class CircuitBreaker:
    """Opens after consecutive failures, then allows one trial call per pause until one works."""

    def __init__(self, failures: int, pause: float) -> None:
        self._limit, self._pause = failures, pause
        self._failures = 0
        self.until = -math.inf

    @property
    def open(self) -> bool:
        return time.monotonic() < self.until

    def admit(self) -> bool:
        if self.open:
            return False
        self._pause_if_failing()
        return True

    def failed(self) -> None:
        self._failures += 1
        self._pause_if_failing()

    def succeeded(self) -> None:
        self._failures, self.until = 0, -math.inf

    def _pause_if_failing(self) -> None:
        if self._failures >= self._limit:
            self.until = time.monotonic() + self._pause
