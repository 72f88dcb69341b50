"""The cores and memory that a training can really have, in a container or on a busy host."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
from threadpoolctl import threadpool_limits

_THREAD_VARIABLES = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"
_MIN_SAMPLE_SECONDS = 0.5


def cpu_quota(root: Path = Path("/")) -> float:
    """In cores, and infinite if there is none."""
    quotas = [math.inf]
    for group in _cgroups(root, "cpu"):
        for files in ("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"):
            with suppress(OSError, ValueError):  # the other version of cgroups, or "max"
                quota, period = (int(n) for f in files for n in (group / f).read_text().split())
                quotas.append(quota / period)
    return min(quota for quota in quotas if quota > 0)


def free_memory(root: Path = Path("/")) -> int:
    """In bytes. Cached files count as free, since the kernel drops them before it kills."""
    free = [psutil.virtual_memory().available]
    for group in _cgroups(root, "memory"):
        for file, used in ("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss"):
            with suppress(OSError, ValueError):
                limit, stats = int((group / file).read_text()), {}
                with suppress(OSError):
                    stats = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                free.append(limit - int(stats.get(used, 0)))
    return max(min(free), 0)


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """This process's group and those above it. A container may see its own as the topmost."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                mount = root / "sys/fs/cgroup" / (controllers and controller)
                own = Path(path.lstrip("/"))
                yield from (mount / each for each in (own, *own.parents))


class ThreadPools:
    """Sizes this process's BLAS and OpenMP pools.

    Their threads spin while they wait for each other, so that a single one without a core
    makes every small matrix product wait for the scheduler.
    """

    def __init__(self) -> None:
        cores = range(psutil.cpu_count() or 1)
        self._cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(cores)
        asked = [os.environ.get(name, "") for name in _THREAD_VARIABLES]
        limits = len(self._cores), cpu_quota(), *(int(each) for each in asked if each.isdigit())
        self._most = self._free = max(int(min(limits)), 1)
        self._sample, self._size = self._unclaimed(), 0

    def free_cores(self) -> int:
        """Those that other processes have left alone since the last call."""
        (then, before), (now, after) = self._sample, (sample := self._unclaimed())
        if now - then >= _MIN_SAMPLE_SECONDS:
            self._sample, self._free = sample, round((after - before) / (now - then))
        return max(min(self._free, self._most), 1)

    def resize(self, threads: int) -> None:
        if threads != self._size:
            self._size = threads
            threadpool_limits(threads)
            os.environ |= dict.fromkeys(_THREAD_VARIABLES, str(threads))  # for later imports

    def _unclaimed(self) -> tuple[float, float]:
        """The time, and the seconds for which our cores have been idle or working for us."""
        cores = enumerate(psutil.cpu_times(percpu=True))
        idle = sum(times.idle for core, times in cores if core in self._cores)
        return time.monotonic(), idle + time.process_time()
