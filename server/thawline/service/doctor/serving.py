"""What requests get."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from thawline.config import Config, Placement
from thawline.domain.errors import quoted
from thawline.pipeline import Answer, Engine, Request
from thawline.service.doctor.data import DataStats
from thawline.service.doctor.findings import Finding, note, problem, warning
from thawline.service.service import Service
from thawline.store import Store

_DRY_RUN_USERS = 30
_MIN_LISTS = 50


async def try_requests(service: Service, stats: DataStats) -> list[Finding]:
    """Dry runs for users of every length of history, on each placement for users."""
    ranked = np.argsort(stats.per_user)[len(stats.per_user) - stats.users :]
    picks = np.linspace(0, stats.users - 1, min(stats.users, _DRY_RUN_USERS)).astype(int)
    user_ids = [stats.user_ids[user] for user in ranked[picks]] or [""]
    findings: list[Finding] = []
    for name, placement in service.config.placements.items():
        if name != "similar" and not placement.candidates_only and stats.items:
            requests = (Request(user_id, placement=name) for user_id in user_ids)
            answers = [
                await service.recommender.recommend(request, record=False) for request in requests
            ]
            findings += _check_routes(name, placement, stats)
            if any(answer.item_ids for answer in answers):
                findings += _check_answers(name, answers, _is_chart(service.config, name))
            elif placement.top_up:
                findings.append(await _why_empty(service, name, user_ids[0], stats))
    return findings


def check_served(store: Store) -> Iterator[Finding]:
    lists = store.exposures.latest(5_000)
    if len(lists) < _MIN_LISTS:
        return
    anonymous = np.mean([not each.user_id and not each.interactions for each in lists])
    new_users = [each.user_id for each in lists if each.user_id and not each.interactions]
    latest = f"of the latest {len(lists):,} requests"
    if anonymous > 0.5:
        yield warning(f"{anonymous:.0%} {latest} had neither a user_id nor recent_item_ids.")
    if len(new_users) > 0.8 * len(lists):
        yield problem(
            f"{len(new_users) / len(lists):.0%} {latest} were for users with no interactions, "
            f"such as {quoted(new_users[0])}. Do requests and events spell user ids the same way, "
            "and are clicks being recorded?"
        )
    if (degraded := np.mean([each.degraded for each in lists])) > 0.2:
        yield warning(f"{degraded:.0%} {latest} got a fallback. `degraded` in a response says why.")


def check_experiments(engine: Engine) -> Iterator[Finding]:
    for name, untrained in engine.assigner.untrained.items():
        if untrained:
            yield warning(f"{name} enrols nobody until these are trained: {', '.join(untrained)}.")


def _check_routes(name: str, placement: Placement, stats: DataStats) -> Iterator[Finding]:
    if stats.users and len(placement.routes) > 1:
        *_, cold, mature = placement.routes
        share = (stats.per_user >= (cold.below or 0)).sum() / stats.users
        text = f"{name}: {share:.0%} of users have enough interactions for {mature.use}."
        yield (
            note(text) if share >= 0.01 else warning(f"{text} A lower `below` would let it serve.")
        )


def _is_chart(config: Config, name: str) -> bool:
    """A list beside the feed that is meant to be the same for everyone."""
    plugins = {config.strategies[route.use].plugin for route in config.placements[name].routes}
    return name != "default" and plugins <= {"popularity", "newest"}


def _check_answers(name: str, answers: list[Answer], is_chart: bool) -> Iterator[Finding]:
    causes = Counter(
        cause
        for answer in answers
        for cause in {re.sub(r"gave \d+ of \d+", "gave too few", each) for each in answer.degraded}
    )
    for cause, count in causes.most_common(3):
        text = f"{name}: in {count} of {len(answers)} trial requests, {cause}."
        yield warning(text) if count > len(answers) / 5 else note(text)
    if len(answers) >= 10 and not is_chart:
        shown = Counter(item_id for answer in answers for item_id in answer.item_ids)
        size = max(len(answer.item_ids) for answer in answers)
        common = sum(count for _, count in shown.most_common(size)) / shown.total()
        text = f"{name}: the same {size} items fill {common:.0%} of {len(answers)} users' lists"
        if common > 0.8:
            used = ", ".join(sorted({answer.strategy for answer in answers}))
            yield warning(f"{text}, so results from {used} are barely personalised.")
        else:
            yield note(f"{text}; the rest differs from user to user.")


async def _why_empty(service: Service, name: str, user_id: str, stats: DataStats) -> Finding:
    item_id = stats.items[-1].item_id
    request = Request(user_id, placement=name, why_not=[item_id])
    trace = (await service.recommender.recommend(request, record=False)).trace
    assert trace
    return problem(
        f"{name}: no item is eligible, so lists are empty. "
        f"Take {quoted(item_id)}: {trace.why_not[item_id]}."
    )
