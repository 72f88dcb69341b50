"""Small logs with a planted habit, for tests of what a model learns."""

import numpy as np

from thawline.testing import Sandbox


def sandbox_for(plugin: str, options: str = "", placement: str = "") -> Sandbox:
    return Sandbox(f"""
        [strategies.subject]
        plugin = "{plugin}"
        {options}
        [placements.similar]
        routes = [{{ name = "all", use = "subject" }}]
        fallback = []
        [placements.default]
        routes = [{{ name = "all", use = "subject" }}]
        fallback = []
        rerank = []
        {placement}
    """)


def walk_a_ring(sandbox: Sandbox, prefix: str = "stop", size: int = 30, users: int = 60) -> None:
    """Each user visits six stops of a ring in turn."""
    for user in range(users):
        for step in range(6):
            sandbox.event(f"{prefix}-user-{user}", f"{prefix}-{(user + step) % size}")


def follows_the_ring(sandbox: Sandbox, prefix: str = "stop", size: int = 30) -> float:
    """The share of new visitors whose first suggestion is the next stop."""
    right = 0
    for first in range(size):
        *recent, wanted = (f"{prefix}-{(first + step) % size}" for step in range(4))
        right += sandbox.recommend(recent_item_ids=recent, count=1).item_ids == [wanted]
    return right / size


def read_one_topic_each(sandbox: Sandbox, topics: tuple[str, ...], users: int = 80) -> None:
    """Items are named like `sport-3`, and users read five of one topic's ten, in no order."""
    rng = np.random.default_rng(0)
    for topic in topics:
        for number in range(10):
            sandbox.item(f"{topic}-{number}", title=f"{topic} {number}", categories=(topic,))
    for user in range(users):
        for number in rng.permutation(10)[:5]:
            sandbox.event(f"user-{user}", f"{topics[user % len(topics)]}-{number}")
