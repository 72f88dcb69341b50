"""Which strategies suit a log: rules of thumb, then what the last training measured."""

from collections.abc import Iterator

import numpy as np

from thawline.domain.clock import DAY
from thawline.domain.scores import by_requests
from thawline.service.doctor.data import DataStats
from thawline.service.doctor.findings import Finding, note
from thawline.store import Version

_ITEM_CF_LINKS = 2
"""For each item, the steps from one interaction to a user's next that item_cf needs."""
_SEQUENTIAL_INTERACTIONS = 20_000
_SEQUENTIAL_HISTORY = 5


def suggest(stats: DataStats, model: Version | None) -> Iterator[Finding]:
    if not stats.interactions:
        yield note("Until there are events: newest, bandit, and content with stated interests.")
        return
    yield from map(note, _rules_of_thumb(stats))
    comparable = by_requests(model.report["strategies"]) if model else []
    strategies = comparable[0][1] if comparable else {}
    for group, users in ("0-9", "under 10"), ("10+", "10 or more"):
        scores = {n: own[group]["ndcg"]["value"] for n, own in strategies.items() if group in own}
        if best := sorted(scores, key=scores.__getitem__, reverse=True)[:4]:
            ranking = ", ".join(f"{name} {scores[name]:.3f}" for name in best)
            yield note(f"Measured NDCG for users with {users} interactions: {ranking}.")
    yield note("A blend weighs its sources by your log, and `thawline evaluate` compares them.")


def _rules_of_thumb(stats: DataStats) -> Iterator[str]:
    if stats.span > 7 * DAY and stats.fresh_share > 0.5:
        yield (
            f"popularity, newest and bandit matter most: {stats.fresh_share:.0%} of interactions "
            "come in an item's first two days."
        )
    else:
        yield "popularity works at any size, and is the baseline to beat."

    links = (stats.interactions - stats.users) / max(int(np.count_nonzero(stats.per_item)), 1)
    fit = "suits it" if links >= _ITEM_CF_LINKS else "has too little to go on"
    yield f"item_cf {fit}: histories link the average item to {links:,.1f} that came next."

    if (
        stats.interactions >= _SEQUENTIAL_INTERACTIONS
        and stats.median_history >= _SEQUENTIAL_HISTORY
    ):
        yield "sequential suits it: there are enough interactions, in long enough histories."
    else:
        yield (
            f"sequential is unlikely to beat item_cf below about {_SEQUENTIAL_INTERACTIONS:,} "
            f"interactions and {_SEQUENTIAL_HISTORY} for the median user."
        )

    if stats.described_share < 0.5:
        yield "content and llm need items with titles, text or categories."
    elif (rare := (stats.per_item < 5).mean()) > 0.2:
        yield f"content suits it: {rare:.0%} of items have too few interactions for anything else."
    else:
        yield "content helps with new items, and with users who state their interests."
