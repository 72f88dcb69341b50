"""Where a viewer left off, and what follows in a series."""

import numpy as np
from pydantic import Field

from thawline.plugin import WATCH, Query, Ranking, Reranker, Strategy, text_of
from thawline_plugins.video.series import SeriesOptions, SeriesPlugin


class UpNextOptions(SeriesOptions):
    episode_reason: str = Field("Next episode", description="The reason for the next episode.")


class ContinueOptions(UpNextOptions):
    reason: str = Field("Continue watching", description="The reason for an unfinished video.")
    started: float = Field(2.0, ge=0, description="A `watch` of a lower value is ignored.")
    finished: float = Field(90.0, gt=0, description="A `watch` of this value ends a video.")


class ContinueWatching(SeriesPlugin, Strategy):
    """Videos that the user has not finished, and the next episode of those that they have."""

    options: ContinueOptions

    def recommend(self, query: Query) -> Ranking:
        options, watches = self.options, query.history.events(WATCH)
        latest: dict[str | int, tuple[int, float]] = {}
        for item, value in zip(watches.items.tolist(), watches.values.tolist(), strict=True):
            if not value < options.started:  # a watch with no value is a whole one
                key = self.episodes[item].series if item in self.episodes else item
                latest.pop(key, None)
                latest[key] = item, value
        reasons: dict[int, str] = {}
        for item, value in reversed(latest.values()):
            if value < options.finished:
                reasons[item] = options.reason
            elif (episode := self.after(item, query)) is not None:
                reasons[episode] = options.episode_reason
        return query.top(list(reasons), 1 / np.arange(1, len(reasons) + 1), reasons.__getitem__)


class UpNext(SeriesPlugin, Strategy):
    """The next episode, even one that was seen, and then what its sources have that was not."""

    options: UpNextOptions
    needs_sources = True

    def recommend(self, query: Query) -> Ranking:
        ranking = Ranking.empty()
        if (played := _played(query)) and (episode := self.after(played[-1], query)) is not None:
            ranking = query.top([episode], [1.0], self.options.episode_reason)
            ranking.source = self.name
        for other in query.table.rankings:
            ranking = ranking.then(other.take(~np.isin(other.items, query.history.seen)))
        return ranking


class EpisodeOrder(SeriesPlugin, Reranker):
    """Puts in an episode's place the first of its series, or the one that the user has reached."""

    def applies(self, query: Query) -> bool:
        return bool(self.episodes) and query.candidates is None

    def rerank(self, query: Query, ranking: Ranking) -> Ranking:
        episodes, found = self.episodes, dict[int, int]()
        reached = {episodes[item].series: item for item in _played(query) if item in episodes}
        rows = []
        for row, item in enumerate(ranking.items.tolist()):
            due = None
            if item in episodes and item not in ranking.pinned:
                series = episodes[item].series
                last = reached.get(series)
                due = self.first_of(series, query) if last is None else self.after(last, query)
            if found.setdefault(item if due is None else due, item) == item:
                rows.append(row)
        return Ranking(
            np.array(list(found), np.int64),
            ranking.scores[rows],
            lambda item: text_of(ranking.reason, found[item]),
            lambda item: text_of(ranking.source, found[item]),
        )


def _played(query: Query) -> list[int]:
    """Oldest first. The request's items come last, even those that the history holds."""
    return [*query.history.items.tolist(), *query.recent_items.tolist()]
