"""Serves what another model has written to a file: its lists, or its factors."""

from thawline_plugins.precomputed.factors import PrecomputedFactors
from thawline_plugins.precomputed.lists import PrecomputedLists

__all__ = ["PrecomputedFactors", "PrecomputedLists"]
