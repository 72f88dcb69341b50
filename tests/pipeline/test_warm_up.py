"""No caller waits for a kernel to compile. It needs a process in which none has run yet."""

import gc
import subprocess
import sys

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher

from thawline.config import Rule, recipe_text
from thawline.pipeline.warm_up import warm_up
from thawline.testing import Sandbox
from thawline.testing.contract import populate

REQUESTS = [
    {},
    {"filter": "price > 5"},
    {"filter": "price < 0"},
    {"interests": ["football", "no bread"]},
    {"exclude_item_ids": ["food-1"], "diversity": 0.8, "count": 100},
    {"candidate_ids": ["food-1", "tech-2"], "recent_item_ids": ["new"]},
    {"why_not": ["food-1"]},
    {"placement": "similar", "similar_to": "new"},
    {"filter": "item_id IN $events OR price > 5", "top_category": 1},
    {"filter": "item_id IN $events", "taken": np.arange(3)},
    {"rules": [Rule(filter="price > 5", pin=1), Rule(filter='category != "food"', bury=True)]},
]


def signatures():
    kernels = [each for each in gc.get_objects() if issubclass(type(each), Dispatcher)]
    return {f"{each.__module__}.{each.__name__}{s}" for each in kernels for s in each.signatures}


def compiled_late(trade):
    with Sandbox(trade and recipe_text(trade)) as sandbox:
        warm_up(sandbox.engine, sandbox.now)
        before = signatures()
        populate(sandbox)
        for number in range(9):
            sandbox.event(f"user-{number // 3}", f"tech-{number % 3}", "purchase", order_id="1")
        for number in range(6):
            sandbox.event("user-9", f"food-{number}", "dislike")
        for embedding in b"", np.ones(8, "<f4").tobytes():
            sandbox.item("new", title="goal", attributes={"price": 9.0}, embedding=embedding)
            sandbox.event("user-1", "new")
            for user_id in "", "user-1", "user-8", "user-9":
                for fields in REQUESTS:
                    token = sandbox.recommend(user_id, **fields).next_page_token
                    sandbox.recommend(user_id, page_token=token, **fields)
                for name in sandbox.config.placements:
                    for fields in {}, {"recent_item_ids": ["tech-1"]}, {"candidate_ids": ["new"]}:
                        sandbox.recommend(user_id, placement=name, **fields)
        return sorted(signatures() - before)


@pytest.mark.parametrize("trade", ["", pytest.param("shop", marks=pytest.mark.slow)])
def test_a_server_that_starts_empty_compiles_nothing_later(trade):
    run = subprocess.run(
        [sys.executable, __file__, trade], capture_output=True, text=True, check=True
    )
    assert run.stdout.strip() == "[]"


if __name__ == "__main__":
    print(compiled_late(sys.argv[1]))
