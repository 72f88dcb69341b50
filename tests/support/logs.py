"""Synthetic logs, in a store or in memory."""

import tempfile

import numpy as np

from support.stores import open_store, record
from thawline import config as configs
from thawline.domain.clock import DAY, MINUTE
from thawline.domain.records import Event
from thawline.training.reading import read_log

START = 19_000 * DAY


def walks(count, first=0, items=60, users=40, seed=0):
    """(user, item, time) rows in which each user steps through the items in order."""
    starts = np.random.default_rng(seed).integers(items, size=10_000)
    rows = []
    for number in range(first, first + count):
        step, user = divmod(number, users)
        user += users * (step // 15)  # after 15 steps, new users take over
        rows.append((f"u{user}", f"i{(starts[user] + step) % items}", START + number * MINUTE))
    return rows


def fill(store, rows):
    """Rows are (user, item, time), and may go on with a type and a value."""
    head = store.head()
    events = [
        Event(f"e{head}-{number}", user, item, rest[0] if rest else "click", time, *rest[1:])
        for number, (user, item, time, *rest) in enumerate(rows)
    ]
    record(store, *events)


def log_of(rows):
    with tempfile.TemporaryDirectory() as folder, open_store(f"sqlite:///{folder}/log.db") as store:
        fill(store, rows)
        return read_log(store, configs.parse("").events)


def config_text(use, fallback=(), extra="", **strategies):
    """One route, and strategies that are given as the inside of a TOML table."""
    lines = "\n".join(f"{name} = {{ {spec} }}" for name, spec in strategies.items())
    route = f'routes = [{{ name = "all", use = "{use}" }}], fallback = {list(fallback)}'
    return f"""
        [strategies]
        {lines}
        [placements]
        default = {{ {route}, rerank = [] }}
        similar = {{ {route} }}
        {extra}
    """
