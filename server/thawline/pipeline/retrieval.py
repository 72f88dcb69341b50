"""The first stage: asking a route's strategy, its sources and the fallbacks for a shortlist."""

import time
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from thawline.pipeline.context import Group, RequestContext
from thawline.pipeline.plugin_runner import PluginRunner, unwrap
from thawline.plugin import Query, Ranking, Table

CATALOGUE = "catalogue"


async def retrieve(group: Group) -> None:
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
            extra = context.rankings[name] if name else last_resort(context, context.ranking)
            longer = context.eligibility.clean(context.ranking.then(extra), context.limit)
            if len(longer) > len(context.ranking):
                context.ranking = longer
                fillers[context].append(name or f"the {CATALOGUE}")
        pending = [each for each in pending if len(each.ranking) < each.wanted]
    is_expected = group[0].engine.plugins[strategy].plugin.may_fall_short
    for context in short:
        context.advance("top-up", context.ranking)
        own = len(context.rankings[strategy])
        if fillers[context] and own < context.count and not is_expected:
            context.degraded.append(
                f"{strategy} gave {own} of {context.count}, "
                f"filled from {', '.join(fillers[context])}"
            )


def last_resort(context: RequestContext, taken: Ranking) -> Ranking:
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
