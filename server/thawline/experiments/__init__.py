"""Experiments: their record, the totals that outlive exposures, and reports."""

from thawline.experiments.closing import close_expiring
from thawline.experiments.registry import check_edit, names, register
from thawline.experiments.reporting import read_report, report
from thawline.experiments.results import Estimate, Report, VariantResult
from thawline.experiments.rollup import roll_up

__all__ = [
    "Estimate",
    "Report",
    "VariantResult",
    "check_edit",
    "close_expiring",
    "names",
    "read_report",
    "register",
    "report",
    "roll_up",
]
