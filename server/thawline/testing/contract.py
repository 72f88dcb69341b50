"""Tests that every plugin passes. Inherit them, and name the plugin:

class TestMine(StrategyContract):
    plugin = "my_package:Mine"
"""

import asyncio
import json
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import pytest

from thawline.pipeline import Request, RequestContext
from thawline.pipeline.retrieval import CATALOGUE, queries_for, rank
from thawline.plugin import Ranking
from thawline.plugin.ranking import text_of
from thawline.testing.sandbox import Sandbox

TOPICS = {
    "sport": "football league match goal",
    "tech": "software chip cloud robot",
    "food": "recipe kitchen bread spice",
}
SUBJECT = "subject"
"""The name that the plugin under test has in the sandbox's config."""

_USERS = "nobody", *(f"user-{number}" for number in range(0, 30, 4))


def populate(sandbox: Sandbox) -> None:
    """Sixty items on three topics, named like `sport-3`; `user-0` to `user-29` each read one."""
    for topic, words in TOPICS.items():
        for number in range(20):
            title = f"{words.split()[number % 4]} story {number}"
            sandbox.item(f"{topic}-{number}", title=title, text=words, categories=(topic,))
    for turn in range(12):
        for user in range(30):
            if turn < 3 + user % 10:
                sandbox.event(f"user-{user}", f"{list(TOPICS)[user % 3]}-{(user + turn) % 20}")


class _Contract:
    plugin: ClassVar[str]
    """An installed plugin's name, or `module:Class`."""
    options: ClassVar[dict[str, Any]] = {}
    """Its options, with `sources` if it has any. The default config's strategies are there."""

    def config(self) -> str:
        raise NotImplementedError

    def _spec(self) -> str:
        # The timeout is long because these tests are about answers, never about speed.
        spec = {"plugin": self.plugin, "timeout": 60, **self.options}
        return "\n".join(f"{key} = {_toml(value)}" for key, value in spec.items())

    @pytest.fixture
    def empty(self) -> Iterator[Sandbox]:
        with Sandbox(self.config()) as sandbox:
            yield sandbox

    @pytest.fixture
    def fitted(self, empty: Sandbox) -> Sandbox:
        populate(empty)
        empty.fit()
        return empty

    def test_empty_catalogue(self, empty: Sandbox) -> None:
        empty.fit()
        _ask(empty, "nobody")

    def test_one_user_with_one_item(self, empty: Sandbox) -> None:
        empty.event("only", "bare")
        empty.fit()
        _ask(empty, "only")
        _ask(empty, "other")

    def test_before_any_fit(self, empty: Sandbox) -> None:
        populate(empty)
        _ask(empty, "user-5")

    def test_finds_items_of_its_own(self, fitted: Sandbox) -> None:
        _answers(fitted)

    def test_unknown_user(self, fitted: Sandbox) -> None:
        _ask(fitted, "nobody")
        _ask(fitted, "", interests=["football"])

    def test_items_added_after_the_fit(self, fitted: Sandbox) -> None:
        fitted.item("late", title="football final", categories=("sport", "new"))
        fitted.event("user-0", "late")
        fitted.event("user-0", "later and bare")
        fitted.event("newcomer", "late")
        _ask(fitted, "newcomer")
        _ask(fitted, "user-3", candidate_ids=["late", "food-1"])
        _answers(fitted)
        fitted.fit()
        _answers(fitted)

    def test_every_kind_of_event(self, fitted: Sandbox) -> None:
        kinds = [("impression", None), ("rating", 1.0), ("rating", 5.0), ("return", 2.0)]
        for number, (kind, value) in enumerate([*kinds, ("dislike", None), ("dwell", 9.0)]):
            fitted.event("user-4", f"food-{number}", kind, value, time=fitted.now - number)
        _answers(fitted)
        fitted.fit()
        _answers(fitted)

    def test_same_seed_same_answer(self, fitted: Sandbox) -> None:
        first = _answers(fitted)
        fitted.restart()
        assert _answers(fitted) == first

    def test_save_and_load(self, fitted: Sandbox) -> None:
        _read_on(fitted)
        fitted.restart()
        live = _answers(fitted)
        fitted.snapshot()
        fitted.restart()
        assert _answers(fitted) == live

    def test_updates_do_not_depend_on_batching(self, fitted: Sandbox) -> None:
        _read_on(fitted)
        fitted.restart(batch=1)
        singly = _answers(fitted)
        fitted.restart(batch=1_000)
        assert _answers(fitted) == singly

    def test_batch_forms_agree_with_single_forms(self, empty: Sandbox) -> None:
        # A plugin without batch forms has nothing to disagree with, so it is spared the fit.
        if methods := sorted(empty.engine.plugins[SUBJECT].batched):
            populate(empty)
            empty.fit()
            _read_on(empty)
            empty.engine.wait_for_learning()
        for method in methods:
            asyncio.run(_compare_forms(empty, method))


class StrategyContract(_Contract):
    def config(self) -> str:
        return f"""
            [strategies.{SUBJECT}]
            {self._spec()}
            [placements.default]
            routes = [{{ name = "all", use = "{SUBJECT}" }}]
            fallback = []
            rerank = []
            [placements.similar]
            routes = [{{ name = "all", use = "{SUBJECT}" }}]
            fallback = []
        """


class RerankerContract(_Contract):
    def config(self) -> str:
        return f"""
            [rerankers.{SUBJECT}]
            {self._spec()}
            [placements]
            default = {{ routes = [{{ name = "all", use = "popular" }}], rerank = ["{SUBJECT}"] }}
        """

    def test_leaves_a_full_list(self, fitted: Sandbox) -> None:
        assert {len(fitted.recommend(user_id).item_ids) for user_id in _USERS} == {10}


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def _ask(sandbox: Sandbox, user_id: str, **fields: Any) -> list[str]:
    """The plugin's own items. The host hides failures and fills short lists, so undo both."""
    answer = sandbox.recommend(user_id, **fields)
    for name, runner in sandbox.engine.plugins.items():
        assert not runner.plugin.host.counts["failures"], f"{name} failed; see the captured log"
    assert not any("raised" in cause for cause in answer.degraded), answer.degraded
    pairs = zip(answer.item_ids, answer.sources, strict=True)
    return [item_id for item_id, source in pairs if source != CATALOGUE]


def _answers(sandbox: Sandbox) -> list[list[str]]:
    answers = [_ask(sandbox, user_id) for user_id in _USERS]
    assert any(answers), "the plugin gave nobody an item"
    return answers


async def _calls(sandbox: Sandbox, method: str) -> list[tuple[Any, ...]]:
    """New arguments for a method, for requests of several kinds."""
    requests = [Request(user_id, count) for count, user_id in enumerate(_USERS, 3)]
    requests += [Request(interests=["football"]), Request("user-1", candidate_ids=["food-1"])]
    engine, now = sandbox.engine, sandbox.now
    group = [RequestContext(engine, r, sandbox.user(r.user_id), now).begin() for r in requests]
    if method == "rerank":
        await rank(group, "popular")
        given = [(each.query, each.rankings["popular"]) for each in group]
        return [(query, ranking.take(np.arange(len(ranking)))) for query, ranking in given]
    queries, items = await queries_for(group, SUBJECT), np.arange(len(sandbox.items))
    return [(q, items[n::3].copy()) if method == "score" else (q,) for n, q in enumerate(queries)]


async def _compare_forms(sandbox: Sandbox, method: str) -> None:
    plugin, chance = sandbox.engine.plugins[SUBJECT].plugin, sandbox.engine.rng.bit_generator
    many = getattr(plugin, f"{method}_many")(*zip(*await _calls(sandbox, method), strict=True))
    for call, batched in zip(await _calls(sandbox, method), many, strict=True):
        before, single = chance.state, getattr(plugin, method)(*call)
        assert len(batched) == len(single)
        if chance.state != before:
            continue  # a batch may draw from `query.rng` in another order
        if method == "score":
            _assert_close(batched, single)
        else:
            _assert_alike(batched, single)


def _assert_alike(batched: Ranking, single: Ranking) -> None:
    """Rounding may swap items that are nearly tied, also across the end of the list."""
    scores = dict(zip(single.items.tolist(), single.scores, strict=True))
    _assert_close(batched.scores, single.scores)
    _assert_close([scores.get(item, single.scores[-1]) for item in batched.items], single.scores)
    for item in scores.keys() & batched.items.tolist():
        assert text_of(batched.reason, item) == text_of(single.reason, item)


def _assert_close(batched: Any, single: Any) -> None:
    scale = np.abs(single, dtype=float).max(initial=0, where=np.isfinite(single))
    np.testing.assert_allclose(batched, single, rtol=0, atol=1e-4 * scale)


def _read_on(sandbox: Sandbox) -> None:
    rng, item_ids = np.random.default_rng(0), list(sandbox.items)
    for _ in range(60):
        sandbox.event(f"user-{rng.integers(35)}", item_ids[rng.integers(len(item_ids))])
