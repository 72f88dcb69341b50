"""What a list is about, if not the user as a whole: one item, or one category."""

from itertools import islice

from thawline.domain.errors import NotFound, quoted
from thawline.domain.log import Item
from thawline.pipeline.engine import Engine
from thawline.pipeline.request import Request
from thawline.plugin import History, Ints

_NO_NUMBER = -1


def anchor(engine: Engine, request: Request, history: History, recent: Ints) -> Item | None:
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
        items = map(catalogue.__getitem__, _latest_liked(history, recent, request.recent_item_type))
        found = (item for item in items if not (item.hidden or item.deleted))
    return next(islice(found, (request.top_category or request.recent_item) - 1, None), None)


def _latest_liked(history: History, recent: Ints, event_type: str) -> list[int]:
    """The request's `recent` items are the latest, even those that the user had seen before."""
    if event_type:
        events = history.events(event_type)
        liked = events.items[events.weights > 0].tolist()
    else:
        liked = [*history.items.tolist(), *recent.tolist()]
    disliked = set((history.ever_disliked if event_type else history.disliked).tolist())
    return [item for item in dict.fromkeys(reversed(liked)) if item not in disliked]
