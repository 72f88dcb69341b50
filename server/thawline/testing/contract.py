"""Tests that every plugin passes. Inherit them, and name the plugin:

class TestMine(StrategyContract):
    plugin = "my_package:Mine"
"""

import json
import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import pytest

from thawline.pipeline import Answer
from thawline.testing.sandbox import Sandbox

TOPICS = {
    "sport": "football league match goal",
    "tech": "software chip cloud robot",
    "food": "recipe kitchen bread spice",
}
SUBJECT = "subject"
"""The name that the plugin under test has in the sandbox's config."""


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
        assert _ask(empty, "nobody").item_ids == []

    def test_one_user_with_one_item(self, empty: Sandbox) -> None:
        empty.event("only", "bare")
        empty.fit()
        assert _ask(empty, "only").item_ids == []
        assert _ask(empty, "other").item_ids == ["bare"]

    def test_before_any_fit(self, empty: Sandbox) -> None:
        populate(empty)
        assert len(_ask(empty, "user-5").item_ids) == 10

    def test_unknown_user(self, fitted: Sandbox) -> None:
        assert len(_ask(fitted, "nobody").item_ids) == 10
        assert len(_ask(fitted, "", interests=["football"]).item_ids) == 10

    def test_items_added_after_the_fit(self, fitted: Sandbox) -> None:
        fitted.item("late", title="football final", categories=("sport", "new"))
        fitted.event("user-0", "late")
        fitted.event("user-0", "later and bare")
        fitted.event("newcomer", "late")
        assert len(_ask(fitted, "user-0").item_ids) == 10
        assert len(_ask(fitted, "newcomer").item_ids) == 10
        assert len(_ask(fitted, "user-3", candidate_ids=["late", "food-1"]).item_ids) == 2
        fitted.fit()
        assert len(_ask(fitted, "user-0").item_ids) == 10

    def test_every_kind_of_event(self, fitted: Sandbox) -> None:
        kinds = [("impression", None), ("rating", 1.0), ("rating", 5.0), ("return", 2.0)]
        for number, (kind, value) in enumerate([*kinds, ("dislike", None), ("dwell", 9.0)]):
            fitted.event("user-1", f"food-{number}", kind, value, time=fitted.now - number)
        assert len(_ask(fitted, "user-1").item_ids) == 10
        fitted.fit()
        assert len(_ask(fitted, "user-1").item_ids) == 10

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

    def test_finds_items_of_its_own(self, fitted: Sandbox) -> None:
        assert set(_ask(fitted, "user-3").sources) != {"catalogue"}


class RerankerContract(_Contract):
    def config(self) -> str:
        return f"""
            [rerankers.{SUBJECT}]
            {self._spec()}
            [placements]
            default = {{ routes = [{{ name = "all", use = "popular" }}], rerank = ["{SUBJECT}"] }}
        """


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def _ask(sandbox: Sandbox, user_id: str, **fields: Any) -> Answer:
    """An answer in which the plugin did not fail. The host hides failures, so look for them."""
    answer = sandbox.recommend(user_id, **fields)
    for name, runner in sandbox.engine.plugins.items():
        assert not runner.plugin.host.counts["failures"], f"{name} failed; see the captured log"
    assert not any("raised" in cause for cause in answer.degraded), answer.degraded
    assert all(math.isfinite(score) for score in answer.scores)
    return answer


def _answers(sandbox: Sandbox) -> list[list[str]]:
    return [_ask(sandbox, user_id).item_ids for user_id in ("user-0", "user-8", "nobody")]


def _read_on(sandbox: Sandbox) -> None:
    rng, item_ids = np.random.default_rng(0), list(sandbox.items)
    for _ in range(60):
        sandbox.event(f"user-{rng.integers(35)}", item_ids[rng.integers(len(item_ids))])
