"""Which items a filter expression matches."""

from thawline.state.filters.selections import Filters, Selection
from thawline.state.filters.syntax import check

__all__ = ["Filters", "Selection", "check"]
