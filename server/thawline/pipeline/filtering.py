"""A request's filter as a whole, and what to tell the caller about it."""

from thawline.config import Placement
from thawline.pipeline.engine import Engine
from thawline.pipeline.request import Request
from thawline.state.filters import Filter, Values

OWNERS = "the placement's", "the request's", "the row's"
"""Of the filter's expressions, in order."""

_IN_CATEGORY = "category = $anchor.category"


def bind(engine: Engine, placement: Placement, request: Request, values: Values) -> Filter:
    """Only the request's own expression is refused for an unknown field."""
    filters = engine.catalogue.filters
    filters.fields.check(filters.parse(request.filter))
    # Nothing passes this without an anchor, which is right for a row about nothing.
    by_category = request.top_category or (request.recent_item and not values.anchor)
    row = _IN_CATEGORY if by_category else ""
    return filters.bind(placement.filter, request.filter, row, values=values)


def problems(engine: Engine, filter: Filter) -> list[str]:
    owned = zip(filter.expressions, OWNERS, strict=False)
    return [problem for each, whose in owned for problem in engine.filter_problems(each, whose)]


def shortfall_causes(engine: Engine, placement: Placement, filter: Filter) -> list[str]:
    fields, causes = engine.catalogue.filters.fields, []
    for each, whose in zip(filter.expressions, OWNERS, strict=True):
        causes += [f"{whose} filter has the {name}" for name in fields.empty_categories(each)]
        causes += [
            f"{whose} filter needs {name}, which has no value" for name in filter.missing(each)
        ]
    if filter.only is not None and not placement.repeats:
        causes.append("the filter asks for seen items, and the placement has no `repeats`")
    return causes
