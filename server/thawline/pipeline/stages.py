"""The stages that every request passes, in order."""

import logging

import numpy as np

from thawline.config import Placement
from thawline.pipeline.fatigue import Ignored
from thawline.pipeline.run import Run
from thawline.plugin import Label, Ranking

log = logging.getLogger(__name__)

CATALOGUE = "catalogue"


async def compose(
    run: Run, placement: Placement, strategy: str, ignored: Ignored
) -> tuple[Ranking, bool]:
    """The list to show, and whether there is more after it."""
    query, trace = run.query, run.trace

    ranking = await run.rank(strategy)
    if trace:
        trace.stage(strategy, ranking)

    ranking = run.rules.clean(ranking, len(ranking), grouped=True)
    if trace:
        trace.stage("one_per", ranking)

    if len(ranking) < query.count:
        ranking = await _top_up(run, ranking, strategy, placement)
        if trace:
            trace.stage("top-up", ranking)
    more = len(ranking) > query.count or len(run.rules.any_besides(ranking.items, 1)) > 0

    if placement.fatigue:
        interactions = query.history.count
        ranking = ignored.demote(ranking, query.user_id, interactions, query.now, placement.fatigue)
        if trace:
            trace.stage("fatigue", ranking)

    for name in placement.rerank if len(ranking) else ():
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
    query, own, used = run.query, len(ranking), []
    for name in (*placement.fallback, None):
        if name is None:
            items = run.rules.any_besides(ranking.items, query.limit)
            extra = Ranking(items, np.zeros(len(items)), source=CATALOGUE)
        else:
            extra = await run.rank(name)
        longer = run.rules.clean(ranking.then(extra), query.limit, grouped=True)
        if len(longer) > len(ranking):
            ranking = longer
            used.append(name or f"the {CATALOGUE}")
        if len(ranking) >= query.count:
            break
    if used:
        run.degraded.append(
            f"{strategy} gave {own} of {query.count}, filled from {', '.join(used)}"
        )
    return ranking


def _page(ranking: Ranking, count: int) -> Ranking:
    """The first `count` items, with pinned ones in their slots and scores that never rise."""
    if ranking.pinned:
        slots = [ranking.pinned.get(item) for item in ranking.items.tolist()]
        rows = [row for row, slot in enumerate(slots) if slot is None]
        for slot, row in sorted((slot, row) for row, slot in enumerate(slots) if slot is not None):
            rows.insert(slot, row)
        page = ranking.take(np.array(rows[:count], np.int64))
    else:
        page = ranking.take(slice(count))
    # A caller that sorts by score must not undo the rerankers' work.
    page.scores = np.sort(page.scores)[::-1]
    return page
