"""What a host's processes share in memory. Nothing is locked, so a kill leaves no lock held."""

from multiprocessing.sharedctypes import RawArray, RawValue


class SharedWorkerState:
    """Each worker writes only its own slots."""

    def __init__(self, workers: int = 1) -> None:
        self.acknowledged = RawArray("q", workers)
        """The log position of each worker's last write."""
        self.heartbeats = RawArray("d", workers)
        """By `time.monotonic`; 0 until the worker serves."""
        self.training_wanted = RawValue("b")
        self.training = RawValue("b")


class SharedBytes:
    """For one writer. It is double-buffered, so a reader never sees half of a write."""

    def __init__(self, value: bytes, room: int) -> None:
        """`room` is how much longer than this first value a later one may be."""
        self.capacity = len(value) + room
        self._buffers = [RawArray("c", self.capacity) for _ in range(2)]
        self._lengths = RawArray("q", 2)
        self._current = RawValue("b")
        self.write(value)

    def read(self) -> bytes:
        current: int = self._current.value
        return bytes(self._buffers[current][: self._lengths[current]])

    def write(self, value: bytes) -> None:
        spare = 1 - self._current.value
        self._buffers[spare].raw = value
        self._lengths[spare] = len(value)
        self._current.value = spare
