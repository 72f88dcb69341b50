"""Calls that run side by side on a Ray cluster."""

import math
import pickle
import time
from collections.abc import Sequence
from typing import Any

from thawline.domain.errors import MissingExtra, Unavailable
from thawline.training.process import CallResult, Failure


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            import ray
        except ImportError:
            raise MissingExtra("training.ray_address", "ray") from None
        try:
            ray.init(address, ignore_reinit_error=True, log_to_driver=False, logging_level="error")
        except (ConnectionError, ValueError) as error:
            raise Unavailable(f"training.ray_address: {error}") from None
        self._ray: Any = ray
        sizes = [node["Resources"].get("CPU", 0) for node in self._ray.nodes() if node["Alive"]]
        # A fit uses all the cores that it is given, so each gets those of the smallest node.
        self._cores = min(filter(None, sizes), default=1)
        self.width = max(int(sum(size // self._cores for size in sizes)), 1)
        """How many calls run at once."""

    def map(
        self, subject: object, method: str, jobs: Sequence[Any], seconds: float
    ) -> list[CallResult]:
        """Call a method on copies of `subject`, once for each job, allowing each some seconds."""
        ray = self._ray
        shared = ray.put(pickle.dumps(subject))  # as bytes, or Ray would make its arrays read-only
        task = ray.remote(num_cpus=self._cores, max_retries=0)(_call)
        calls = [task.remote(shared, method, job) for job in jobs]
        limit = seconds * math.ceil(len(jobs) / self.width)
        _, late = ray.wait(calls, num_returns=len(calls), timeout=limit)
        for call in late:
            ray.cancel(call, force=True)
        stopped = CallResult(None, limit, str(Failure.late(limit)))
        return [stopped if call in late else self._result(call) for call in calls]

    def _result(self, call: object) -> CallResult:
        try:
            result: CallResult = self._ray.get(call)
        except self._ray.exceptions.RayError as error:
            return CallResult(None, 0.0, str(Failure.of(getattr(error, "cause", error))))
        return result


def _call(subject: bytes, method: str, job: object) -> CallResult:
    started = time.monotonic()
    return CallResult(getattr(pickle.loads(subject), method)(job), time.monotonic() - started, "")
