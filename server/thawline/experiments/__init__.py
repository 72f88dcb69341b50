"""A/B tests: their record, the totals that outlive exposures, and reports."""

from thawline.experiments.registry import names, register
from thawline.experiments.reporting import report
from thawline.experiments.results import METRICS, Estimate, Report, VariantResult
from thawline.experiments.rollup import roll_up

__all__ = [
    "METRICS",
    "Estimate",
    "Report",
    "VariantResult",
    "names",
    "register",
    "report",
    "roll_up",
]
