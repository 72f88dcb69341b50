"""Experiments' reports."""

import asyncio
from typing import Any

from starlette.requests import Request

from thawline import experiments
from thawline.console.axis import Axis
from thawline.experiments import Report
from thawline.service import Service

_MAX_LIFT = 3.0


async def index(service: Service, _: Request) -> dict[str, Any]:
    names = await asyncio.to_thread(experiments.names, service.config, service.store)
    reports = [await _report(service, name) for name in names]
    return {"reports": reports, "untrained": service.engine.assigner.untrained}


async def page(service: Service, request: Request) -> dict[str, Any]:
    report = await _report(service, request.path_params["name"])
    return {
        "report": report,
        "untrained": service.engine.assigner.untrained,
        "metrics": experiments.METRICS,
        "axis": _lift_axis(report),
    }


async def _report(service: Service, name: str) -> Report:
    await service.flush()
    return await asyncio.to_thread(experiments.report, service.config, service.store, name)


def _lift_axis(report: Report) -> Axis:
    """One for all the plots, so that they can be compared by eye."""
    estimates = [each for variant in report.variants for each in variant.metrics.values()]
    estimates += [each for segment in report.segments for each in segment.primary.values()]
    ends = [-0.05, 0.05]
    for each in estimates:
        if each.comparison and (interval := each.comparison.lift_interval):
            ends += interval.low, interval.high
    return Axis.covering(max(min(ends), -1), min(max(ends), _MAX_LIFT), steps=6)
