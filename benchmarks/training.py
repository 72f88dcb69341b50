"""The time and memory of each step of a training, over all its processes. Linux only.

    python benchmarks/training.py FOLDER [--budget 300]

FOLDER holds a database, such as the `large` one that scale.py leaves. A new version is published.
"""

import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import cyclopts
import psutil

from thawline.runtime.child import THAWLINE, environment


class Meter:
    def __init__(self, process: psutil.Process) -> None:
        self._process, self._cpu, self.peaks = process, {}, (0, 0)

    @property
    def cpu(self) -> float:
        return sum(list(self._cpu.values()))

    def watch(self) -> None:
        while self._process.is_running():
            with suppress(psutil.Error):
                tree = [self._process, *self._process.children(recursive=True)]
                self._cpu |= {each.pid: sum(each.cpu_times()[:2]) for each in tree}
                sums = map(sum, zip(*map(_megabytes, tree), strict=True))
                self.peaks = tuple(map(max, self.peaks, sums))
            time.sleep(0.25)


def _megabytes(process: psutil.Process) -> tuple[int, int]:
    """What a memory limit must allow, and that with the files which the system can take back."""
    own = process.memory_full_info()
    return (own.rss - own.shared) >> 20, own.pss >> 20


def main(folder: Path, budget: float = 300) -> None:
    command = *THAWLINE, "train", "--budget", str(budget)
    with subprocess.Popen(
        command, cwd=folder, env=environment(), stdout=subprocess.PIPE, text=True
    ) as training:
        meter = Meter(psutil.Process(training.pid))
        threading.Thread(target=meter.watch, daemon=True).start()
        print("| Step | Seconds | CPU seconds | Own MB | With mapped files |")
        print("|---|---:|---:|---:|---:|")
        step, started, cpu = "Starting", time.monotonic(), 0.0
        for line in training.stdout:
            seconds = f"{time.monotonic() - started:.1f} | {meter.cpu - cpu:.1f}"
            print(f"| {step} | {seconds} | {meter.peaks[0]:,} | {meter.peaks[1]:,} |", flush=True)
            step, started, cpu = line.partition(" (")[0].strip(), time.monotonic(), meter.cpu
            meter.peaks = 0, 0
            if not step:  # the report follows
                print(f"\n{training.stdout.read()}")
    sys.exit(training.returncode)


if __name__ == "__main__":
    cyclopts.run(main)
