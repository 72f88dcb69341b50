"""The few numbers that a host's processes share in memory."""

from multiprocessing.sharedctypes import RawArray, RawValue


class Board:
    """Each worker writes only its own slots, so nothing is locked and a kill leaves no lock."""

    def __init__(self, workers: int = 1) -> None:
        self.acknowledged = RawArray("q", workers)
        """The log position of each worker's last write."""
        self.heartbeats = RawArray("d", workers)
        """By `time.monotonic`; 0 until the worker serves."""
        self.training_wanted = RawValue("b")
        self.training = RawValue("b")
