"""Model versions, and how each did on held-out events."""

import asyncio
from typing import Any

from starlette.requests import Request

from thawline.console.axis import Axis
from thawline.domain.errors import NotFound, quoted
from thawline.domain.scores import by_requests
from thawline.service import Service
from thawline.store import ModelStore, Version

_LENGTHS = "0", "1-4", "5-9", "10-49", "50+"


async def page(service: Service, request: Request) -> dict[str, Any]:
    serving = service.engine.model
    versions = await asyncio.to_thread(_versions, service.models, serving)
    number = request.query_params.get("version") or serving or next(iter(versions), "")
    if not number:
        return {"versions": {}}
    if number not in versions:
        raise NotFound(f"there is no model version {quoted(number)}")
    shown = versions[number][0]
    return {
        "versions": versions,
        "shown": shown,
        **_changes(shown.report.get("comparison", {}).get("strategies", {})),
        "charts": [_by_length(*each) for each in by_requests(shown.report["strategies"])],
    }


def _versions(models: ModelStore, serving: str) -> dict[str, tuple[Version, str, str]]:
    """Newest first, each with its status and the reason for it."""
    versions, pinned = {}, models.pinned()
    for version in reversed(models.versions()):
        if problem := models.problem(version):
            status = "unusable"
        elif str(version.number) == serving:
            status = "pinned" if version.number == pinned else "live"
        else:
            status = "kept" if version.live else "refused"
        versions[str(version.number)] = version, status, problem or version.report["reason"]
    return versions


def _changes(strategies: dict[str, Any]) -> dict[str, Any]:
    """Each paired difference as a share of the older version's score, unless that is 0."""
    changes = {
        name: {key: end / each["baseline"] for key, end in each["difference"].items()}
        for name, each in strategies.items()
        if each["baseline"]
    }
    ends = [-0.05, 0.05, *(end for each in changes.values() for end in each.values())]
    return {"changes": changes, "change_axis": Axis.covering(min(ends), max(ends), steps=3)}


def _by_length(counts: dict[str, int], strategies: dict[str, Any]) -> dict[str, Any]:
    requests = {length: counts[length] for length in _LENGTHS if length in counts}
    curves = {
        name: [own[length]["ndcg"] for length in requests] for name, own in strategies.items()
    }
    best = max((point["value"] for curve in curves.values() for point in curve), default=0)
    return {"requests": requests, "curves": curves, "axis": Axis.covering(0, 1.1 * best, steps=5)}
