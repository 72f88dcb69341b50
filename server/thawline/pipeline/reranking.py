"""Passing lists through a placement's rerankers, and checking what they return."""

import math

import numpy as np

from thawline.pipeline.context import Group, RequestContext
from thawline.pipeline.plugin_runner import PluginRunner, unwrap
from thawline.plugin import Floats, Ints, Ranking
from thawline.plugin.arrays import compiled_in_place
from thawline.plugin.repeats import contains


async def rerank(group: Group) -> None:
    plugins, names = group[0].engine.plugins, group[0].placement.rerank
    for name in names:
        await apply_reranker(group, plugins[name])
    # A required reranker also judges what those after it have added.
    for at, name in enumerate(names[:-1]):
        if plugins[name].required:
            later = names[at + 1 :]
            grown = [each for each in group if not each.reranked.added_by.isdisjoint(later)]
            await apply_reranker(grown, plugins[name])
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


async def apply_reranker(group: Group, reranker: PluginRunner) -> None:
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
            if (after := reordered(before, unwrap(result))) is None:
                checked = context.eligibility.clean(result, 2 * context.limit)
                after = context.reranked.accept(name, before, checked, context.count)
        except Exception as error:
            context.failed(reranker, error)
            context.skip(reranker)
        else:
            context.advance(name, carry_over(before, after, name))


def reordered(before: Ranking, answer: Ranking) -> Ranking | None:
    """A copy of an answer that only reorders, and so holds nothing new to check or to note."""
    items, scores = np.array(answer.items), np.array(answer.scores, np.float64)
    aligned = items.shape == scores.shape == before.items.shape and items.dtype == np.int64
    if answer.pinned or not (aligned and _is_reordering(before.items.copy(), items, scores)):
        return None
    return Ranking(items, scores, answer.reason, answer.source)


def carry_over(before: Ranking, after: Ranking, reranker: str) -> Ranking:
    """Give a reranker's list the reasons, sources and pins that it left out."""
    if after.source is not before.source or after.reason is not before.reason:
        after.keep_labels(before, reranker)
    after.pinned = {**after.pinned, **before.pinned} if after.pinned else before.pinned
    return after


@compiled_in_place
def _is_reordering(distinct: Ints, items: Ints, scores: Floats) -> bool:
    same = True
    for row, item in enumerate(distinct):
        same = same and contains(items, item) and math.isfinite(scores[row])
    return same
