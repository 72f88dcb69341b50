"""A training's progress: a bar on a terminal, and elsewhere a line for each step."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text


class TrainingBar:
    """It moves by the clock, since one step can take most of a training."""

    def __init__(self) -> None:
        self._started = self._end = time.monotonic()
        self._step = "Starting"

    def update(self, step: str, seconds_left: float) -> None:
        self._step, self._end = step, time.monotonic() + seconds_left

    def __rich__(self) -> Table:
        now, row = time.monotonic(), Table.grid(padding=(0, 1))
        total = self._end - self._started if now < self._end else None
        bar = ProgressBar(total, now - self._started, width=24)
        row.add_row(
            bar, _left(self._end - now), Text(self._step, no_wrap=True, overflow="ellipsis")
        )
        return row


@contextmanager
def showing_progress(console: Console) -> Iterator[Callable[[str, float], None]]:
    """Gives a function of a step and the seconds left."""
    if not console.is_interactive:
        yield lambda step, seconds: console.print(step, *filter(None, [_left(seconds)]))
        return
    with Live(bar := TrainingBar(), console=console, transient=True):
        yield bar.update


def _left(seconds: float) -> str:
    return f"(up to {timedelta(seconds=math.ceil(seconds))} left)" if seconds > 0 else ""
