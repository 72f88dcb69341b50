"""Boosts, burials and pins. They go by ranks, which mean the same for every strategy."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from thawline.config import Placement, Rule
from thawline.domain import clock
from thawline.domain.errors import InvalidInput
from thawline.pipeline.engine import Engine
from thawline.pipeline.request import Request
from thawline.pipeline.trace import RuleTrace
from thawline.plugin import Flags, Floats, Ints, Ranking
from thawline.plugin.ranking import text_of
from thawline.state.filters import Filter, Values


class BoundRule(NamedTuple):
    name: str
    rule: Rule
    filter: Filter
    slots: list[int]
    """Those of its pins that are on this page, from 0."""


class Search(NamedTuple):
    """Items that a rule favours, and that the shortlist has too few of."""

    among: Ints
    held: Ints
    """Those that the shortlist has."""
    slots: int
    """How many of them may be pinned."""


class Rules:
    """The rules that are in force for one request: its own, and then its placement's."""

    def __init__(
        self, engine: Engine, placement: Placement, request: Request, values: Values, shown: int
    ) -> None:
        """Earlier pages have `shown` so many items."""
        self._catalogue, self._count = engine.catalogue, request.count
        self._pinned: dict[int, int] = {}
        self.active: list[BoundRule] = []
        self.problems: list[str] = []
        self.traces: list[RuleTrace] = []
        self._idle: list[RuleTrace] = []
        filters, now = engine.catalogue.filters, clock.to_datetime(values.now)
        for index, rule in enumerate(request.rules):
            try:
                filters.fields.check(filters.parse(rule.filter))
            except InvalidInput as error:
                raise InvalidInput(f"rules[{index}].{error}") from None
        for whose, rules in ("request", request.rules), ("placement", placement.rules):
            for index, rule in enumerate(rules):
                name = rule.name or f"{whose}.rules[{index}]"
                if (rule.start and now < rule.start) or (rule.end and now >= rule.end):
                    self._idle.append(RuleTrace(name, f"{rule.action}, but not at this time", []))
                    continue
                filter = filters.bind(rule.filter, values=values)
                slots = sorted(
                    {slot - 1 - shown for slot in rule.pin if 0 < slot - shown <= self._count}
                )
                self.active.append(BoundRule(name, rule, filter, slots))
                self.problems += engine.filter_problems(filter.expressions[0], f"the rule {name}'s")

    def refresh(self) -> None:
        """Take in the latest changes to items."""
        for each in self.active:
            self._catalogue.filters.select(each.filter)

    def searches(self, shortlist: Ints, wanted: int) -> Iterator[Search]:
        """Where items from beyond the shortlist could reach a page that needs `wanted` items."""
        pins = 0
        for _, rule, filter, slots in self.active:
            boost = rule.boost or 1.0
            if slots:
                pins += len(slots)  # earlier rules may take some of the same items
                if len(held := shortlist[filter.passes(shortlist)]) < pins:
                    yield Search(filter.items, held, pins)
            elif max(boost, 1 / boost) * self._count > len(shortlist) and boost != 1:
                held = shortlist[filter.passes(shortlist) == (boost > 1)]
                if len(held) < self._count:
                    yield Search(filter.items if boost > 1 else self._besides([filter]), held, 0)
        if buried := [each.filter for each in self.active if each.rule.bury]:
            held = shortlist[~self._buried(shortlist)]
            if len(held) < wanted:
                yield Search(self._besides(buried), held, 0)

    def apply(self, ranking: Ranking, ranks: Floats, wanted: int) -> Ranking:
        """The pinned items, the others by their boosted `ranks`, and if need be the buried."""
        items, ranks = ranking.items, ranks.copy()
        matches = [each.filter.passes(items) for each in self.active]
        for each, passes in zip(self.active, matches, strict=True):
            ranks[passes] /= each.rule.boost or 1.0
        buried = self._buried(items)
        order = np.lexsort((ranks, buried))
        self._pinned, self.traces, reasons = {}, [], dict[int, str]()
        for each, passes in zip(self.active, matches, strict=True):
            moved = items[order[passes[order]]].tolist()
            if each.rule.pin:
                moved = self._pin(moved, each.slots)
            if each.rule.reason and not each.rule.bury:
                reasons = dict.fromkeys(moved, each.rule.reason) | reasons
            ids = self._catalogue.ids
            self.traces.append(
                RuleTrace(each.name, each.rule.action, [ids[item] for item in moved])
            )
        self.traces += self._idle
        pinned = _among(items[order], self._pinned)
        kept = ~buried[order] | (np.count_nonzero(~buried) < wanted)
        # Pins come first, so that they win over items of the same title or group.
        result = ranking.take(np.concatenate((order[pinned], order[kept & ~pinned])))
        result.scores = -np.sort(-result.scores)
        result.pinned = {**ranking.pinned, **self._pinned}
        if reasons:
            result.reason = lambda item: reasons.get(item) or text_of(ranking.reason, item)
        return result

    def restore(self, ranking: Ranking) -> Ranking:
        """After the rerankers: buried items go last, and plugins' pins make way for the rules'."""
        buried = self._buried(ranking.items) & ~_among(ranking.items, self._pinned)
        result, pinned = ranking.take(buried.argsort(kind="stable")), dict(self._pinned)
        last = set(ranking.items[buried].tolist())
        for item, slot in ranking.pinned.items():
            if item not in pinned and item not in last:
                while slot in pinned.values():
                    slot += 1
                pinned[item] = slot
        result.pinned = pinned
        return result

    def _pin(self, best: Sequence[int], slots: Sequence[int]) -> list[int]:
        """An earlier rule keeps its slots and its items."""
        items = [item for item in best if item not in self._pinned]
        free = [slot for slot in slots if slot not in self._pinned.values()]
        self._pinned.update(zip(items, free, strict=False))
        return items[: len(free)]

    def _buried(self, items: Ints) -> Flags:
        buried = np.zeros(len(items), np.bool_)
        for each in self.active:
            if each.rule.bury:
                buried |= each.filter.passes(items)
        return buried

    def _besides(self, filters: Sequence[Filter]) -> Ints:
        size = len(self._catalogue)
        return np.flatnonzero(~np.any([each.flags(size) for each in filters], axis=0))


def estimated_ranks(shortlist: int, held: int, found: int) -> Floats:
    """For matches beyond a shortlist that has `held` of them, taken to be as frequent there."""
    return shortlist + 1 + np.arange(found) * shortlist / (held + 1)


def _among(items: Ints, few: dict[int, int]) -> Flags:
    return np.fromiter((item in few for item in items.tolist()), np.bool_, len(items))
