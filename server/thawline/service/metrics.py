"""Prometheus metrics. Under a supervisor, each worker's go to a shared folder and are summed."""

import os

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.samples import Sample

_SECONDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)

CALLS = Histogram("thawline_call_seconds", "Time in each call", ["method"], buckets=_SECONDS)
ERRORS = Counter("thawline_errors", "Calls that failed", ["method", "code"])
LISTS = Counter("thawline_lists", "Lists served", ["placement", "route", "strategy", "degraded"])
EVENTS = Counter("thawline_events", "Events received", ["outcome"])
SEGMENT = Counter("thawline_segment_messages", "Segment messages received", ["outcome"])
PLUGINS = Counter("thawline_plugin", "Plugins' own counters, and failures", ["plugin", "metric"])
LAG = Gauge("thawline_lag", "Changes that learning is behind by", multiprocess_mode="livemax")
MODEL = Gauge("thawline_model_version", "The model in use; 0 for none", multiprocess_mode="livemin")


def registry() -> CollectorRegistry:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return REGISTRY
    summed = CollectorRegistry()
    MultiProcessCollector(summed)  # type: ignore[no-untyped-call]
    return summed


def samples() -> list[Sample]:
    """Every figure since the server started, over all workers."""
    return [sample for metric in registry().collect() for sample in metric.samples]
