"""Experiments' reports."""

import asyncio
from typing import Any

from starlette.requests import Request

from thawline import experiments
from thawline.console.axis import Axis
from thawline.console.periods import PATIENCE
from thawline.domain import clock
from thawline.experiments import Report
from thawline.service import Service

_MAX_LIFT = 3.0


async def index(service: Service, _: Request) -> dict[str, Any]:
    names = await asyncio.to_thread(experiments.names, service.config, service.store)
    is_current = not names or await service.roll_up_experiments(PATIENCE)
    return {
        "reports": [await _report(service, name) for name in names],
        "is_current": is_current,
        "untrained": service.engine.assigner.untrained,
    }


async def page(service: Service, request: Request) -> dict[str, Any]:
    is_current = await service.roll_up_experiments(PATIENCE)
    report = await _report(service, request.path_params["name"])
    return {
        "report": report,
        "is_current": is_current,
        "untrained": service.engine.assigner.untrained,
        "axis": _lift_axis(report),
    }


async def _report(service: Service, name: str) -> Report:
    config, untrained = service.config, service.engine.assigner.untrained.get(name, ())
    return await asyncio.to_thread(
        experiments.read_report, config, service.store, name, clock.now(), untrained
    )


def _lift_axis(report: Report) -> Axis:
    """One for all relative changes, so that they can be compared by eye."""
    estimates = *report.metric_estimates, *report.segment_estimates
    comparisons = [each.comparison for each in estimates if each.comparison]
    lifts = [each.lift_interval for each in comparisons if each.lift_interval]
    low = max(min([-0.05, *(each.low for each in lifts)]), -1)
    high = min(max([0.05, *(each.high for each in lifts)]), _MAX_LIFT)
    return Axis.covering(min(low, -high / 4), max(high, -low / 4), steps=6)
