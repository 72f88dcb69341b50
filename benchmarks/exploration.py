"""Regret of the default cold route in a simulated shop window with known click rates.

    python benchmarks/exploration.py

Every visitor is new. Items arrive steadily and expire. A visitor looks at a slot with a chance
that falls with its position, and clicks what they look at with the item's own rate. Regret is the
share of expected clicks lost against showing the best items, best first.
"""

import argparse
import asyncio
from collections import Counter

import numpy as np

from thawline import config as configs
from thawline.domain.clock import DAY, HOUR, SECOND
from thawline.domain.log import Entries, Item, LoggedEvent, Served
from thawline.pipeline import Engine, Request, RequestContext, recommend
from thawline.state import User

COUNT = 10
START, PACE = 20_000 * DAY, 20 * SECOND
ROUND = 10
"""Visits between two updates of what a policy knows."""

DISCOUNT = 1 / np.log2(np.arange(COUNT) + 2)
ATTENTION = 1 / np.sqrt(np.arange(COUNT) + 1)
"""The truth is deliberately not the discount that the policies assume."""


class World:
    def __init__(self, seed, visits, items, mean_rate, appeal=np.inf):
        """About `items` are on offer at any time, and each stays for half of the run.

        An item's click rate halves with each `appeal` of its age.
        """
        self.rng, self.visits, self.appeal = np.random.default_rng(seed), visits, appeal
        stay = visits // 2
        births = np.sort(self.rng.integers(-stay, visits, 3 * items))
        self.births, self.deaths = START + births * PACE, START + (births + stay) * PACE
        self.rates = np.minimum(mean_rate * self.rng.lognormal(-0.32, 0.8, len(births)), 1)

    def on_offer(self, now):
        return np.flatnonzero((self.births <= now) & (now < self.deaths))

    async def regret(self, policy):
        earned = possible = 0.0
        for first in range(0, self.visits, ROUND):
            now = START + first * PACE
            offered = self.on_offer(now)
            lists = np.array(await policy.lists(now, offered))
            rates = self.rates * 0.5 ** (np.maximum(now - self.births, 0) / self.appeal)
            chances = rates[lists] * ATTENTION
            policy.learn(now, lists, self.rng.random(lists.shape) < chances)
            earned += chances.sum()
            possible += ROUND * np.sort(rates[offered])[::-1][:COUNT] @ ATTENTION
        return 1 - earned / possible


class FlatThompson:
    """Thompson sampling from Beta(1, 1) in every slot, with views discounted by position."""

    def __init__(self, world, seed):
        self.rng = np.random.default_rng(seed)
        self.clicks, self.views = np.zeros((2, len(world.rates)))

    async def lists(self, now, offered):
        clicks, misses = self.clicks[offered], np.maximum(self.views - self.clicks, 0)[offered]
        draws = self.rng.beta(1 + clicks, 1 + misses, (ROUND, len(offered)))
        return offered[np.argsort(-draws)[:, :COUNT]]

    def learn(self, now, lists, clicked):
        np.add.at(self.clicks, lists, clicked)
        np.add.at(self.views, lists, np.broadcast_to(DISCOUNT, lists.shape))


class Thawline:
    """The pipeline that serves, untrained."""

    def __init__(self, world, seed, strategy, options="", request_ids=True):
        routes = f'[placements.default]\nroutes = [{{ name = "all", use = "{strategy}" }}]'
        self.engine = Engine(configs.parse(f"{options}\n{routes}"), [], {}, seed=seed)
        self.world, self.strategy, self.position = world, strategy, 0
        self.request_id = "a request" if request_ids else ""

    async def lists(self, now, offered):
        if arrived := range(len(self.engine.catalogue), offered[-1] + 1):
            self._apply(items=[self._item(number) for number in arrived])
        visitor = User.unknown("")
        contexts = [RequestContext(self.engine, Request(), visitor, now) for _ in range(ROUND)]
        return [answer.items for answer in await recommend(contexts)]

    def learn(self, now, lists, clicked):
        views = Counter()
        for shown in lists.tolist():
            views.update(dict(zip(shown, DISCOUNT.tolist(), strict=True)))
        at = self.position + 1
        events = [
            LoggedEvent(at, f"{at}-{visit}", item, "click", now, request_id=self.request_id)
            for visit, item in zip(clicked.nonzero()[0], lists[clicked].tolist(), strict=True)
        ]
        served = Served(self.strategy, now, list(views), list(views.values()), at)
        self._apply(events=events, served=[served])

    def _item(self, number):
        birth, death = int(self.world.births[number]), int(self.world.deaths[number])
        return Item(number, str(number), publish_time=birth, expire_time=death)

    def _apply(self, events=(), **more):
        self.position += 1
        users = {event.user_id: User.unknown(event.user_id) for event in events}
        self.engine.apply(Entries(self.position, self.position, events=events, **more), users)


POLICIES = {
    "Beta(1,1) Thompson sampling": FlatThompson,
    "popularity alone": lambda *given: Thawline(*given, "popular"),
    "bandit": lambda *given: Thawline(*given, "bandit"),
    "bandit, UCB": lambda *given: Thawline(*given, "bandit", 'strategies.bandit.method = "ucb"'),
    "bandit, clicks without request ids": lambda *given: Thawline(*given, "bandit", "", False),
}


WORLDS = {
    "50 items": (50, 0.02),
    "200 items": (200, 0.02),
    "1,000 items": (1_000, 0.02),
    "200 items, rare clicks": (200, 0.005),
    "200 items that go stale": (200, 0.05, 12 * HOUR),
}


def regret(policy, world, seed, visits):
    setting = World(seed, visits, *WORLDS[world])
    return asyncio.run(setting.regret(POLICIES[policy](setting, seed)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--visits", type=int, default=20_000)
    given = parser.parse_args()
    print("| Policy |", " | ".join(WORLDS), "|\n|---" + "|---" * len(WORLDS) + "|")
    for policy in POLICIES:
        runs = [[regret(policy, w, seed, given.visits) for seed in given.seeds] for w in WORLDS]
        print(f"| {policy} |", " | ".join(f"{np.mean(each):.1%}" for each in runs), "|", flush=True)


if __name__ == "__main__":
    main()
