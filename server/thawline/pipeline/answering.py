"""A finished request's page as its answer: ids, reasons, fields, and why it fell short."""

import logging

import numpy as np

from thawline.pipeline import filtering, item_fields, paging
from thawline.pipeline.context import RequestContext
from thawline.pipeline.request import Answer
from thawline.plugin import Label
from thawline.plugin.arrays import NO_ITEMS

log = logging.getLogger(__name__)


def answer_for(context: RequestContext) -> Answer:
    request, page, assignment = context.request, context.ranking, context.assignment
    catalogue = context.engine.catalogue
    items = page.items.tolist()
    if len(items) < context.count:
        _explain_shortfall(context)
    feed = np.concatenate((context.feed, page.items)) if len(context.feed) else page.items
    answer = Answer(
        request_id="" if request.dry_run else context.request_id,
        items=page.items,
        item_ids=catalogue.ids.of(items),
        scores=page.scores.tolist(),
        sources=_texts(context, page.source, items),
        reasons=_texts(context, page.reason, items),
        route=context.route.name,
        strategy=context.route.use,
        interactions=context.user.history.count,
        degraded=list(dict.fromkeys(context.degraded)) if context.degraded else [],
        next_page_token=paging.encode(feed) if context.has_more else "",
        trace=context.trace,
    )
    if names := request.fields:
        answer.fields = item_fields.read(map(catalogue.__getitem__, items), names)
        answer.warnings = item_fields.misspellings(names, catalogue.filters.fields)
    if request.recent_item or request.top_category:
        answer.about = context.anchor
        if not context.anchor:  # there is no row to show, so it is not logged either
            answer.request_id, answer.degraded = "", []
            answer.warnings = [*answer.warnings, "the user has no such item or category"]
    if assignment:
        answer.experiment, answer.variant = assignment.experiment, assignment.variant
        answer.enrols, answer.participations = assignment.enrols, assignment.participations
        if context.rival:
            answer.teams = "".join(context.teams.get(item, "-") for item in items)
    if context.trace:
        for item_id in request.why_not:
            rejection = context.eligibility.rejection(catalogue.number(item_id), page.items)
            context.trace.why_not[item_id] = rejection or context.trace.fate(item_id)
    return answer


def _explain_shortfall(context: RequestContext) -> None:
    if context.filter:
        context.degraded += filtering.shortfall_causes(
            context.engine, context.placement, context.filter
        )
    if removed := context.reranked.removed:
        names = ", ".join(dict.fromkeys(removed.values()))
        context.degraded.append(f"{names} left {len(context.ranking)} of {context.count}")
    elif not context.placement.top_up:
        return
    elif not len(context.ranking) and not len(context.eligibility.any_besides(NO_ITEMS, 1)):
        context.degraded.append("no item is eligible")


def _texts(context: RequestContext, label: Label, items: list[int]) -> list[str]:
    if isinstance(label, str):
        return [label] * len(items)
    try:
        return list(map(str, map(label, items)))
    except Exception as error:
        log.debug("a plugin's reason or source failed", exc_info=True)
        context.degraded.append(f"a plugin's reason or source raised {type(error).__name__}")
        return [""] * len(items)
