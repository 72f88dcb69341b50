"""What a list is about, if not the user as a whole: one item, or one category."""

from itertools import islice

from thawline.domain.errors import NotFound, quoted
from thawline.domain.log import Item
from thawline.pipeline.engine import Engine
from thawline.pipeline.request import Request
from thawline.plugin import History

_NO_NUMBER = -1


def anchor(engine: Engine, request: Request, history: History) -> Item | None:
    """None if the user has no such item or category. A category is an item with nothing else."""
    catalogue = engine.catalogue
    if request.similar_to:
        number = catalogue.number(request.similar_to)
        if number is None or catalogue[number].deleted:
            raise NotFound(f"item_id {quoted(request.similar_to)} is not in the catalogue")
        return catalogue[number]
    if request.top_category:
        topics = engine.interests.taste(history).long_term
        names = (name for name in topics if name in catalogue.filters.fields.categories)
        found = (Item(_NO_NUMBER, "", categories=(name,)) for name in names)
    else:
        items = map(catalogue.__getitem__, _latest_liked(history, request.recent_item_type))
        found = (item for item in items if not (item.hidden or item.deleted))
    return next(islice(found, (request.top_category or request.recent_item) - 1, None), None)


def _latest_liked(history: History, event_type: str) -> list[int]:
    if not event_type:
        return list(dict.fromkeys(reversed(history.items.tolist())))
    events, disliked = history.events(event_type), set(history.ever_disliked.tolist())
    liked = dict.fromkeys(reversed(events.items[events.weights > 0].tolist()))
    return [item for item in liked if item not in disliked]
