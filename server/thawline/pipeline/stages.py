"""The stages that every request passes, in order."""

import logging

import numpy as np

from thawline.config import Placement
from thawline.pipeline.fatigue import demote
from thawline.pipeline.run import Run
from thawline.plugin import Label, Ranking

log = logging.getLogger(__name__)

CATALOGUE = "catalogue"


async def compose(
    run: Run, placement: Placement, strategy: str, ignored: bytes = b""
) -> tuple[Ranking, bool]:
    """The list to show, and whether there is more after it."""
    query, trace = run.query, run.trace

    ranking = run.rules.clean(await run.rank(strategy), 2 * query.limit)
    if trace:
        trace.stage(strategy, ranking)

    if len(ranking.items) < query.count:
        ranking = await _top_up(run, ranking, strategy, placement)
        if trace:
            trace.stage("top-up", ranking)
    more = len(ranking.items) > query.count or len(run.rules.any_besides(ranking.items, 1)) > 0

    if ignored and placement.fatigue:
        ranking = demote(ranking, ignored, placement.fatigue)
        if trace:
            trace.stage("fatigue", ranking)

    for name in placement.rerank if len(ranking.items) else ():
        ranking = await run.rerank(name, ranking)
        if trace:
            trace.stage(name, ranking)

    ranking = _page(ranking, query.count)
    if trace:
        trace.stage("pinned slots", ranking)
    return ranking, more


def texts(label: Label, items: list[int], run: Run) -> list[str]:
    if isinstance(label, str):
        return [label] * len(items)
    try:
        return [str(label(item)) for item in items]
    except Exception as error:
        log.debug("a plugin's reason or source failed", exc_info=True)
        run.degraded.append(f"a plugin's reason or source raised {type(error).__name__}")
        return [""] * len(items)


async def _top_up(run: Run, ranking: Ranking, strategy: str, placement: Placement) -> Ranking:
    query, own, used = run.query, len(ranking.items), []
    for name in (*placement.fallback, None):
        if name is None:
            items = run.rules.any_besides(ranking.items, query.limit)
            extra = Ranking(items, np.zeros(len(items)), source=CATALOGUE)
        else:
            extra = await run.rank(name)
        longer = run.rules.clean(ranking.then(extra), query.limit)
        if len(longer) > len(ranking.items):
            ranking = longer
            used.append(name or f"the {CATALOGUE}")
        if len(ranking.items) >= query.count:
            break
    if used:
        run.degraded.append(
            f"{strategy} gave {own} of {query.count}, filled from {', '.join(used)}"
        )
    return ranking


def _page(ranking: Ranking, count: int) -> Ranking:
    """The first `count` items, with pinned ones in their slots and scores that never rise."""
    if ranking.pinned:
        items, pinned = ranking.items.tolist(), ranking.pinned
        rows = [row for row, item in enumerate(items[: count + len(pinned)]) if item not in pinned]
        for slot, row in sorted(
            (pinned[item], items.index(item)) for item in pinned if item in items
        ):
            rows.insert(slot, row)
        page = ranking.take(np.array(rows[:count], np.int64))
    else:
        page = ranking.take(slice(count))
    # A caller that sorts by score must not undo the rerankers' work.
    page.scores[::-1].sort()
    return page
