"""Every stage that a request passes, in order. Each runs once for all the requests on a route.

Nothing that a plugin returns is trusted, and one request's failure leaves the others alone.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from thawline.pipeline import fatigue, rules
from thawline.pipeline.answering import answer_for
from thawline.pipeline.context import Group, RequestContext
from thawline.pipeline.interleaving import Interleaving
from thawline.pipeline.request import Answer
from thawline.pipeline.reranking import apply_reranker, rerank
from thawline.pipeline.retrieval import CATALOGUE, last_resort, retrieve
from thawline.plugin import Ranking


async def recommend(contexts: Sequence[RequestContext]) -> list[Answer]:
    await compose(contexts)
    return [answer_for(context) for context in contexts]


async def compose(contexts: Sequence[RequestContext]) -> None:
    """Leave each request's page in its `ranking`."""
    groups: defaultdict[object, list[RequestContext]] = defaultdict(list)
    pairs = [Interleaving(context, context.rival) for context in contexts if context.rival]
    for context in (*contexts, *(pair.rival for pair in pairs)) if pairs else contexts:
        groups[context.engine, id(context.placement), context.route.use].append(context.begin())
    for group in groups.values():
        started = time.perf_counter()
        await _run_stages(group)
        share = (time.perf_counter() - started) / len(group)
        for context in group:
            context.seconds += share
    for pair in pairs:
        await _interleave(pair)


async def _run_stages(group: Group) -> None:
    """Where dislikes or rerankers leave a list short, it starts again with a longer shortlist."""
    pending = group
    while pending:
        unsettled = pending
        while unsettled:
            await retrieve(unsettled)
            _renew_editions(unsettled)
            await _apply_rules(unsettled)
            unsettled = [context for context in unsettled if not _apply_dislikes(context)]
        _demote(pending)
        await rerank(pending)
        _restore_rules(pending)
        pending = [each for each in pending if each.reranked.removed and each.needs_another_pass()]
    for context in group:
        if not context.rival:
            _paginate(context)


def _renew_editions(group: Group) -> None:
    editions = group[0].engine.editions
    for context in group if "title" in group[0].placement.one_per else ():
        ranking = editions.renew(context.ranking, context.eligibility.allows, context.now)
        if ranking is not context.ranking:
            context.advance("editions", context.eligibility.clean(ranking, len(ranking)))


async def _apply_rules(group: Group) -> None:
    """Boost, bury and pin, with what that takes from beyond the shortlist."""
    for context in group:
        if not (in_force := context.rules):
            continue
        in_force.refresh()
        ranking, size = context.ranking, len(context.ranking)
        ranks = np.arange(1.0, size + 1)
        for search in in_force.searches(context.ranking.items, context.wanted):
            ranking = ranking.then(await _search(context.within(search.among), search))
            further = rules.estimated_ranks(size, len(search.held), len(ranking) - len(ranks))
            ranks = np.append(ranks, further)
        ranking = in_force.apply(ranking, ranks, context.wanted)
        context.advance("rules", context.eligibility.clean(ranking, 2 * context.limit))
        context.degraded += in_force.problems
        if context.trace:
            context.trace.rules = in_force.traces


async def _search(narrowed: RequestContext, search: rules.Search) -> Ranking:
    others = narrowed.eligibility.any_besides(search.held, search.slots + 1)
    if len(others) <= max(search.slots - len(search.held), 0):  # there is nothing to choose
        return Ranking(others, np.zeros(len(others)), source=CATALOGUE)
    await retrieve([narrowed])
    _renew_editions([narrowed])
    return narrowed.ranking


def _apply_dislikes(context: RequestContext) -> bool:
    """Drop what resembles the user's dislikes. False if it must start again, with more items."""
    history, whole, count = context.query.history, context.ranking, context.count
    if not len(history.disliked):
        return True
    refused = partial(context.engine.dislikes.refused, history, count=count)
    if not (items := refused(whole)):
        return True
    context.ranking = kept = whole.without(items)
    if len(kept) < count and len(further := last_resort(context, whole)):
        if context.deepen():
            return False
        longer = whole.then(further)
        kept = longer.without(refused(longer))
    if len(kept) < count:  # nothing else is left, and a dislike is no reason for a short list
        kept = kept.then(whole).take(slice(count))
    context.advance("dislikes", kept)
    return True


def _demote(group: Group) -> None:
    """Lower what the user has been shown and has ignored."""
    recently_shown, strength = group[0].engine.recently_shown, group[0].placement.fatigue
    for context in group if strength else ():
        # Items beside an item's page are not a feed, so they do not tire.
        if not context.request.similar_to and (
            ignored := recently_shown.of(context.user, context.request.placement, context.now)
        ):
            context.advance("fatigue", fatigue.demote(context.ranking, ignored, strength))


def _restore_rules(group: Group) -> None:
    for context in group:
        if context.rules:
            context.advance("pins and burials", context.rules.restore(context.ranking))


async def _interleave(pair: Interleaving) -> None:
    """The rules that both variants require hold for the merged list too."""
    pair.merge()
    context = pair.context
    for name in context.placement.rerank:
        if name in pair.rival.placement.rerank and context.engine.plugins[name].required:
            await apply_reranker([context], context.engine.plugins[name])
    _restore_rules([context])
    _paginate(context)


def _paginate(context: RequestContext) -> None:
    """Keep the first `count` items, with pinned ones in their slots and scores that never rise."""
    ranking, count = context.ranking, context.count
    context.has_more = len(ranking.items) > count or (
        len(ranking.items) == count and len(context.eligibility.any_besides(ranking.items, 1)) > 0
    )
    if pinned := ranking.pinned:
        items = ranking.items.tolist()
        rows = [row for row, item in enumerate(items[: count + len(pinned)]) if item not in pinned]
        for slot, row in sorted(
            (pinned[item], items.index(item)) for item in pinned if item in items
        ):
            rows.insert(slot, row)
        page = ranking.take(np.array(rows[:count], np.int64))
    else:
        page = ranking.take(slice(count))
    # A caller that sorts by score must not undo the rerankers' work.
    page.scores = scores = page.scores.copy()
    scores[::-1].sort()
    context.advance("pinned slots", page)
