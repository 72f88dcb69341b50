"""Every stage that a request passes, in order. Each runs once for all the requests on a route.

Nothing that a plugin returns is trusted, and one request's failure leaves the others alone.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from thawline.pipeline import fatigue, reranking, rules
from thawline.pipeline.context import RequestContext
from thawline.pipeline.interleaving import Interleaving
from thawline.pipeline.plugin_runner import PluginRunner, unwrap
from thawline.pipeline.request import Answer
from thawline.plugin import Query, Ranking, Table

CATALOGUE = "catalogue"

Group = Sequence[RequestContext]
"""Requests with the same engine, placement and route."""


async def recommend(contexts: Sequence[RequestContext]) -> list[Answer]:
    await compose(contexts)
    return [context.answer() for context in contexts]


async def compose(contexts: Sequence[RequestContext]) -> None:
    """Leave each request's page in its `ranking`."""
    groups: defaultdict[object, list[RequestContext]] = defaultdict(list)
    pairs = [Interleaving(context, context.rival) for context in contexts if context.rival]
    for context in (*contexts, *(pair.rival for pair in pairs)) if pairs else contexts:
        groups[context.engine, id(context.placement), context.route.use].append(context.begin())
    for group in groups.values():
        started, pending = time.perf_counter(), group
        while pending:
            unsettled = pending
            while unsettled:
                await _retrieve(unsettled)
                _renew_editions(unsettled)
                await _apply_rules(unsettled)
                unsettled = [context for context in unsettled if not _apply_dislikes(context)]
            _demote(pending)
            await _rerank(pending)
            _restore_rules(pending)
            pending = [
                each for each in pending if each.reranked.removed and each.needs_another_pass()
            ]
        for context in group:
            if not context.rival:
                _paginate(context)
        share = (time.perf_counter() - started) / len(group)
        for context in group:
            context.seconds += share
    for pair in pairs:
        await _interleave(pair)


async def _interleave(pair: Interleaving) -> None:
    """The rules that both variants require hold for the merged list too."""
    pair.merge()
    context = pair.context
    for name in context.placement.rerank:
        if name in pair.rival.placement.rerank and context.engine.plugins[name].required:
            await _apply_reranker([context], context.engine.plugins[name])
    _restore_rules([context])
    _paginate(context)


async def _retrieve(group: Group) -> None:
    """Ask the route's strategy, and then the fallbacks for the lists that fall short."""
    strategy, fallbacks = group[0].route.use, group[0].placement.fallback
    await rank(group, strategy)
    for context in group:
        context.advance(strategy, context.rankings[strategy])
    short = pending = [each for each in group if len(each.ranking.items) < each.wanted]
    fillers: defaultdict[RequestContext, list[str]] = defaultdict(list)
    for name in (*fallbacks, None):
        if not pending:
            break
        if name:
            await rank(pending, name)
        for context in pending:
            extra = context.rankings[name] if name else _last_resort(context, context.ranking)
            longer = context.eligibility.clean(context.ranking.then(extra), context.limit)
            if len(longer) > len(context.ranking):
                context.ranking = longer
                fillers[context].append(name or f"the {CATALOGUE}")
        pending = [each for each in pending if len(each.ranking) < each.wanted]
    for context in short:
        context.advance("top-up", context.ranking)
        if fillers[context] and (own := len(context.rankings[strategy])) < context.count:
            context.degraded.append(
                f"{strategy} gave {own} of {context.count}, "
                f"filled from {', '.join(fillers[context])}"
            )


def _last_resort(context: RequestContext, taken: Ranking) -> Ranking:
    items = context.eligibility.any_besides(taken.items, context.limit)
    return Ranking(items, np.zeros(len(items)), source=CATALOGUE)


async def rank(group: Group, name: str) -> None:
    """Put a strategy's answer in each request's `rankings`, unless it is there already."""
    if not (group := [context for context in group if name not in context.rankings]):
        return
    strategy = group[0].engine.plugins[name]
    if not strategy.ready:
        for context in group:
            context.degraded.append(f"{name} is not trained")
            context.rankings[name] = Ranking.empty()
        return
    queries = await queries_for(group, name)
    started = time.perf_counter()
    results = await strategy.call("recommend", queries)
    seconds = (time.perf_counter() - started) / len(group)
    for context, query, result in zip(group, queries, results, strict=True):
        try:
            ranking = context.eligibility.clean(unwrap(result), 2 * context.limit)
            ranking.source = ranking.source or name
            context.queries[name] = query
        except Exception as error:
            ranking = Ranking.empty()
            context.failed(strategy, error)
        context.rankings[name] = ranking
        if len(ranking.items) < context.count and strategy.scores and name in context.queries:
            await _score_pool(context, strategy)
        if context.trace:
            context.trace.source(name, seconds, context.rankings[name])


async def _score_pool(context: RequestContext, strategy: PluginRunner) -> None:
    """Where a filter or a candidate list left a strategy short, it scores what is eligible."""
    if (pool := context.eligibility.sample()) is None:
        return
    name, query = strategy.name, context.queries[strategy.name]
    (scores,) = await strategy.call("score", [query], [pool])
    try:
        scored = Ranking(*context.eligibility.top(pool, unwrap(scores), context.limit), "", name)
        longer = context.rankings[name].then(scored)
        context.rankings[name] = context.eligibility.clean(longer, 2 * context.limit)
    except Exception as error:
        context.failed(strategy, error)


async def queries_for(group: Group, name: str, all_sources: bool = False) -> list[Query]:
    """What a strategy is asked: each request's query, with the table of its sources' answers."""
    strategy = group[0].engine.plugins[name]
    if not strategy.sources:
        return [context.query for context in group]
    spare = () if all_sources else strategy.plugin.spare_sources
    usual = [source for source in strategy.sources if source not in spare]
    for source in usual:
        await rank(group, source)
    if not spare:
        return await _with_tables(group, strategy, usual)
    parts: tuple[list[RequestContext], list[RequestContext]] = [], []
    for context in group:
        parts[context.query.is_covered_by(map(context.rankings.__getitem__, usual))].append(context)
    for source in spare:
        await rank(parts[False], source)
    queries = await _with_tables(parts[False], strategy, strategy.sources)
    queries += await _with_tables(parts[True], strategy, usual)
    by_context = dict(zip(parts[False] + parts[True], queries, strict=True))
    return [by_context[context] for context in group]


async def _with_tables(group: Group, strategy: PluginRunner, asked: Sequence[str]) -> list[Query]:
    sources, nothing = strategy.sources, Ranking.empty()
    tables = [
        Table.of(sources, [each.rankings[name] if name in asked else nothing for name in sources])
        for each in group
    ]
    for name in asked if group and strategy.plugin.cross_scores else ():
        if (source := group[0].engine.plugins[name]).scores:
            await _cross_score(group, tables, sources.index(name), source)
    return [context.query.with_table(table) for context, table in zip(group, tables, strict=True)]


async def _cross_score(
    group: Group, tables: Sequence[Table], column: int, source: PluginRunner
) -> None:
    asked = [
        (context, table)
        for context, table in zip(group, tables, strict=True)
        if source.name in context.queries and len(table.items)
    ]
    queries = [context.queries[source.name] for context, _ in asked]
    results = await source.call("score", queries, [table.items for _, table in asked])
    for (context, table), scores in zip(asked, results, strict=True):
        try:
            table.fill(column, unwrap(scores))
        except Exception as error:
            context.failed(source, error)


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
    await _retrieve([narrowed])
    _renew_editions([narrowed])
    return narrowed.ranking


def _restore_rules(group: Group) -> None:
    for context in group:
        if context.rules:
            context.advance("pins and burials", context.rules.restore(context.ranking))


def _apply_dislikes(context: RequestContext) -> bool:
    """Drop what resembles the user's dislikes. False if it must start again, with more items."""
    history, whole, count = context.query.history, context.ranking, context.count
    if not len(history.disliked):
        return True
    refused = partial(context.engine.dislikes.refused, history, count=count)
    if not (items := refused(whole)):
        return True
    context.ranking = kept = whole.without(items)
    if len(kept) < count and len(further := _last_resort(context, whole)):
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


async def _rerank(group: Group) -> None:
    plugins, names = group[0].engine.plugins, group[0].placement.rerank
    for name in names:
        await _apply_reranker(group, plugins[name])
    # A required reranker also judges what those after it have added.
    for at, name in enumerate(names[:-1]):
        if plugins[name].required:
            later = names[at + 1 :]
            grown = [each for each in group if not each.reranked.added_by.isdisjoint(later)]
            await _apply_reranker(grown, plugins[name])
    for context in group:
        if context.reranked.added_by and len(context.query.history.disliked):
            _drop_disliked_pins(context)


def _drop_disliked_pins(context: RequestContext) -> None:
    """A reranker may have added what the user is against. It stays only if nothing else can."""
    ranking = context.ranking
    refused = context.engine.dislikes.refused(context.query.history, ranking, context.count)
    kept = ranking.without(ranking.pinned.keys() & refused)
    if context.count <= len(kept) < len(ranking):
        context.advance("dislikes", kept)


async def _apply_reranker(group: Group, reranker: PluginRunner) -> None:
    group = [each for each in group if len(each.ranking.items) and reranker.applies(each.query)]
    if not group:
        return
    if not reranker.ready:
        for context in group:
            context.degraded.append(f"{reranker.name} is not trained")
            context.skip(reranker)
        return
    name, given = reranker.name, [context.ranking for context in group]
    copies = [Ranking(r.items.copy(), r.scores.copy(), r.reason, r.source) for r in given]
    results = await reranker.call("rerank", [context.query for context in group], copies)
    for context, before, result in zip(group, given, results, strict=True):
        try:
            if (after := reranking.reordered(before, unwrap(result))) is None:
                checked = context.eligibility.clean(result, 2 * context.limit)
                after = context.reranked.accept(name, before, checked, context.count)
        except Exception as error:
            context.failed(reranker, error)
            context.skip(reranker)
        else:
            context.advance(name, reranking.carry_over(before, after, name))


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
