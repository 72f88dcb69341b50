"""A whole recommender in memory."""

import asyncio
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from thawline import config as configs
from thawline.domain.clock import DAY, MINUTE
from thawline.domain.log import Entries, Item, LoggedEvent
from thawline.domain.model import CONTENT_PART, INTERESTS_PART, Part
from thawline.domain.records import CLICK, EMPTY
from thawline.pipeline import Answer, Engine, Request, RequestContext, recommend, registry
from thawline.pipeline.host import LocalHost
from thawline.pipeline.recommend import queries_for
from thawline.plugin import Events, Example, State, TrainingData
from thawline.state import Catalogue, User
from thawline.state.content import ContentIndex
from thawline.state.interests import Interests
from thawline.state.users import step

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
        self._profiles: dict[str, dict[str, Any]] = {}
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
        self._profiles[user_id] = {"profile": profile, "interests": interests}
        user = self.user(user_id)._replace(**self._profiles[user_id])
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
    ) -> None:
        if item_id not in self.items:
            self.item(item_id, bare=True)
        self._position += 1
        self.now += MINUTE
        item, time = self.items[item_id].number, self.now if time is None else time
        self.events.append(
            LoggedEvent(self._position, user_id, item, type, time, value, request_id, context)
        )
        self._apply(self.events[-1:])

    def user(self, user_id: str) -> User:
        new = User.unknown(user_id)._replace(**self._profiles.get(user_id, {}))
        return self.engine.state.users.get(user_id) or new

    def recommend(self, user_id: str = "", **fields: Any) -> Answer:
        """Takes the fields of `RecommendRequest`."""
        return self.recommend_many([Request(user_id, **fields)])[0]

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
        """Fit every plugin in use, store what it returns as a model folder would, and restart.

        A strategy with sources gets each user's last liked item as its examples.
        """
        items, content = list(self.items.values()), self.config.content
        self._snapshots.clear()
        vectors = _stored(ContentIndex.fit(content, items))
        self.parts[CONTENT_PART] = Part(vectors, self._position, registry.digest(content))
        catalogue = Catalogue(items, content, vectors)
        tastes = _stored(Interests.fit(self._columns(), catalogue))
        self.parts[INTERESTS_PART] = Part(tastes, self._position, "")
        for name, spec in self.config.plugins_in_use().items():
            data = TrainingData(
                self._columns(),
                seconds,
                self.seed,
                self.parts[name].state if name in self.parts else None,
                {user_id: stated["profile"] for user_id, stated in self._profiles.items()},
                examples=self._examples(name) if spec.sources else (),
            )
            state = registry.create(self.config, name, catalogue, LocalHost()).fit(data)
            self.parts[name] = Part(_stored(state), self._position, registry.digest(spec))
        self.restart()

    def snapshot(self) -> None:
        """Keep what the plugins have learnt online, for the next `restart`."""
        for name, runner in self.engine.plugins.items():
            if runner.ready and runner.plugin.defines("snapshot"):
                part = self._runner.run(runner.snapshot())
                self._snapshots[name] = part._replace(state=_stored(part.state))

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

    def _columns(self) -> Events:
        events = sorted(self.events, key=lambda event: event.time)
        user_ids, users = np.unique([event.user_id for event in events], return_inverse=True)
        type_names, types = np.unique([event.type for event in events], return_inverse=True)
        steps = [step(self.config.events, e.item, e.time, e.type, e.value) for e in events]
        items, times, weights, ratings, _ = np.array(steps, np.float64).reshape(-1, 5).T.copy()
        return Events(
            users,
            items.astype(np.int64),
            times.astype(np.int64),
            weights,
            ratings,
            types,
            np.arange(len(events)),
            user_ids.tolist(),
            type_names.tolist(),
            [event.context for event in events],
            np.array([bool(event.request_id) for event in events], np.bool_),
        )

    def _examples(self, name: str) -> list[Example]:
        self.restart()
        examples = []
        for user_id in dict.fromkeys(event.user_id for event in self.events):
            history = self.user(user_id).history
            if len(history.items):
                steps = zip(history.items, history.times, history.weights, strict=True)
                earlier = history.of([(*signs, np.nan, True) for signs in steps][:-1])
                user = self.user(user_id)._replace(history=earlier)
                placement = self.config.placements["default"]
                context = RequestContext(
                    self.engine, Request(user_id), user, self.now, placement=placement
                )
                (query,) = self._runner.run(queries_for([context.begin()], name))
                examples.append(Example(query, int(history.items[-1])))
        return examples


def _stored(state: State) -> State:
    """A state as it comes back from disk."""

    def stored(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            np.save(file := io.BytesIO(), value, allow_pickle=False)
            array = np.load(io.BytesIO(file.getvalue()))
            array.flags.writeable = False
            return array
        return value if isinstance(value, bytes) else json.loads(json.dumps(value))

    return {key: stored(value) for key, value in state.items()}
