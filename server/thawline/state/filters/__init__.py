"""Which items a filter expression matches."""

from thawline.state.filters.binding import Values
from thawline.state.filters.expression import Expression
from thawline.state.filters.filter import Filter
from thawline.state.filters.selections import Filters
from thawline.state.filters.syntax import check

__all__ = ["Expression", "Filter", "Filters", "Values", "check"]
