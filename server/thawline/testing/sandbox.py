"""A whole recommender in memory."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from thawline import config as configs
from thawline.domain.clock import DAY, MINUTE
from thawline.domain.log import Entries, Item, LoggedEvent, StoredUser
from thawline.domain.model import Part
from thawline.domain.records import CLICK, EMPTY
from thawline.evaluation.splits import Protocol
from thawline.pipeline import Answer, Engine, Request, RequestContext, recommend
from thawline.pipeline.request import default_count
from thawline.state import User
from thawline.store import EventColumns
from thawline.training.fitting import BrokenPlugins, InProcessFitter, as_stored
from thawline.training.plan import plan
from thawline.training.reading import log_of

START = 20_000 * DAY


class Sandbox:
    """Add items and events, `fit`, and `recommend`. Its clock moves a minute with each event."""

    def __init__(self, config: str = "", seed: int = 0) -> None:
        """`config` is TOML, merged into the defaults as a user's file would be."""
        self.config = configs.parse(config)
        self.seed = seed
        self.now = START
        self.items: dict[str, Item] = {}
        self.events: list[LoggedEvent] = []
        self.parts: dict[str, Part] = {}
        self._snapshots: dict[str, Part] = {}
        self._profiles: dict[str, StoredUser] = {}
        self._position = 0
        self._runner = asyncio.Runner()
        self.engine = Engine(self.config, [], {}, seed=seed)

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *_: object) -> None:
        self.engine.close()
        self._runner.close()

    def item(self, item_id: str, **fields: Any) -> None:
        """Add an item, or change the given fields of `Item`."""
        old = self.items.get(item_id) or Item(len(self.items), item_id, added_time=self.now)
        self._position += 1
        self.items[item_id] = item = old._replace(**fields, position=self._position)
        self.engine.apply(Entries(self._position, self._position, items=[item]), {})

    def profile(self, user_id: str, interests: tuple[str, ...] = (), **profile: Any) -> None:
        self._profiles[user_id] = StoredUser(user_id, user_id, profile, interests)
        user = self.user(user_id)._replace(profile=profile, interests=interests)
        self.engine.state.users.put(user_id, user)

    def event(
        self,
        user_id: str,
        item_id: str,
        type: str = CLICK,
        value: float | None = None,
        time: int | None = None,
        context: Mapping[str, str] = EMPTY,
        request_id: str = "",
        order_id: str = "",
    ) -> None:
        if item_id not in self.items:
            self.item(item_id, bare=True)
        self._position += 1
        self.now += MINUTE
        item, time = self.items[item_id].number, self.now if time is None else time
        details = value, request_id, context, order_id
        self.events.append(LoggedEvent(self._position, user_id, item, type, time, *details))
        self._apply(self.events[-1:])

    def user(self, user_id: str) -> User:
        stored = self._profiles.get(user_id) or StoredUser(user_id, user_id)
        return self.engine.state.users.get(user_id) or User.of(stored, self.config.events)

    def recommend(self, user_id: str = "", **fields: Any) -> Answer:
        """Takes the fields of `RecommendRequest`."""
        request = Request(user_id, **fields)
        if "count" not in fields:
            candidates = len(request.candidate_ids)
            request.count = default_count(self.config, request.placement, candidates)
        return self.recommend_many([request])[0]

    def recommend_many(self, requests: Sequence[Request]) -> list[Answer]:
        """Answer requests as one batch."""
        self.engine.wait_for_learning()
        for request in requests:
            request.check()
        contexts = [
            RequestContext(self.engine, each, self.user(each.user_id), self.now)
            for each in requests
        ]
        return self._runner.run(recommend(contexts))

    def fit(self, seconds: float = 1.0) -> None:
        """Fit every plugin in use as `thawline train` does, with `seconds` for each, and restart.

        A strategy with sources gets the newest fifth of the events as its examples.
        """
        log = log_of(self._columns(), self.config.events, list(self.items.values()), self._profiles)
        held = None
        if any(
            each.sources and each.plugin.defines("fit") for each in self.engine.plugins.values()
        ):
            held = plan(self.config, log, Protocol(), seconds, fewest=1)
        fitter = InProcessFitter(self.config, log, held and held.unchecked(), seconds, self.seed)
        fitter.before_cut({name: part.state for name, part in self.parts.items()})
        if errors := fitter.catch_up().errors:
            raise BrokenPlugins(errors)
        self.parts, self._snapshots = fitter.fitted.parts, {}
        self.restart()

    def snapshot(self) -> None:
        """Keep what the plugins have learnt online, for the next `restart`."""
        for name, runner in self.engine.plugins.items():
            if runner.ready and runner.plugin.defines("snapshot"):
                part = self._runner.run(runner.snapshot())
                self._snapshots[name] = part._replace(state=as_stored(part.state))

    def restart(self, batch: int = 1_000) -> None:
        """Load the model into new plugins, and follow the log in stretches of `batch` events."""
        self.engine.close()
        self.engine = Engine(
            self.config,
            list(self.items.values()),
            self.parts,
            snapshots=self._snapshots,
            seed=self.seed,
        )
        for first in range(0, len(self.events), batch):
            self._apply(self.events[first : first + batch])

    def _apply(self, events: list[LoggedEvent]) -> None:
        users = {event.user_id: self.user(event.user_id) for event in events}
        self.engine.apply(Entries(events[-1].position, self._position, events=events), users)

    def _columns(self) -> EventColumns:
        events = sorted(self.events, key=lambda event: event.time)
        user_ids, users = np.unique([event.user_id for event in events], return_inverse=True)
        type_names, types = np.unique([event.type for event in events], return_inverse=True)
        _, orders = np.unique(["", *(event.order_id for event in events)], return_inverse=True)
        request_ids, requests = np.unique(
            ["", *(event.request_id for event in events)], return_inverse=True
        )
        return EventColumns(
            self._position,
            np.array([event.position for event in events], np.int64),
            users.astype(np.int32),
            np.array([event.item for event in events], np.int32),
            np.array([event.time for event in events], np.int64),
            types.astype(np.int32),
            np.array([event.value for event in events], np.float64),
            np.arange(1, len(events) + 1, dtype=np.int32),
            requests[1:].astype(np.int32),
            orders[1:].astype(np.int32),
            user_ids.tolist(),
            type_names.tolist(),
            [EMPTY, *(event.context for event in events)],
            request_ids.tolist(),
        )
