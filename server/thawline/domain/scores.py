"""The scores in a training's report."""

from collections.abc import Mapping
from typing import Any


def by_requests(strategies: Mapping[str, Any]) -> list[tuple[dict[str, int], dict[str, Any]]]:
    """Strategies that can be compared, with their number of requests for each history length.

    Each is scored on the requests that its placement can answer, so not all on the same ones.
    """
    peers: dict[tuple[tuple[str, int], ...], dict[str, Any]] = {}
    for name, groups in strategies.items():
        if requests := tuple((length, each["requests"]) for length, each in groups.items()):
            peers.setdefault(requests, {})[name] = groups
    return [(dict(requests), own) for requests, own in peers.items()]
