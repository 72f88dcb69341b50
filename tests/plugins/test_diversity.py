from collections import Counter

import numpy as np
import pytest

from thawline.plugin import Options, Strategy
from thawline.testing import RerankerContract, Sandbox
from thawline.testing.contract import populate


class TestContract(RerankerContract):
    plugin = "diversity"


class ScaleOptions(Options):
    top: float
    step: float


class InOrder(Strategy):
    options: ScaleOptions
    inline = True

    def recommend(self, query):
        items = np.arange(len(self.catalogue))
        return query.top(items, self.options.top - self.options.step * items)


def sandbox(top=1.0, step=0.01, options=""):
    return Sandbox(f"""
        [strategies]
        order = {{ plugin = "{__name__}:InOrder", top = {top}, step = {step} }}
        [rerankers.diversity]
        {options}
        [placements]
        default = {{ routes = [{{ name = "all", use = "order" }}], fatigue = 0 }}
    """)


def topics(answer):
    return Counter(item_id.split("-")[0] for item_id in answer.item_ids)


def test_a_request_sets_the_strength():
    with sandbox() as shop:
        populate(shop)
        plain, mild, strong = (shop.recommend(diversity=value) for value in (0, None, 1))
    assert plain.item_ids == [f"sport-{number}" for number in range(10)]
    assert plain.item_ids[0] == mild.item_ids[0] == strong.item_ids[0]
    assert 10 > topics(mild)["sport"] > topics(strong)["sport"]
    assert len(topics(strong)) == 3


@pytest.mark.parametrize(("top", "step"), [(1e9, 1e6), (-5.0, 1e-9), (0.0, 0.0)])
def test_the_scale_of_scores_does_not_matter(top, step):
    with sandbox() as usual, sandbox(top, step) as odd:
        populate(usual)
        populate(odd)
        assert odd.recommend().item_ids == usual.recommend().item_ids


def test_the_category_cap_is_soft():
    def shown(share, others):
        with sandbox(options=f"category_share = {share}\nstrength = 0.5") as shop:
            for number in range(12 + others):
                topic = "sport" if number < 12 else f"other{number}"
                vector = np.eye(30, dtype="<f4")[number].tobytes()  # alike in category alone
                shop.item(f"{topic}-{number}", categories=(topic,), embedding=vector)
            return topics(shop.recommend())["sport"]

    assert shown(1.0, others=10) == 10
    assert 3 <= shown(0.3, others=10) <= 5
    assert shown(0.3, others=0) == 10


def test_items_without_content_keep_their_order():
    with sandbox() as shop:
        for number in range(30):
            shop.item(str(number))
        assert shop.recommend(diversity=0.9).item_ids == [str(number) for number in range(10)]


def test_a_long_list_is_varied_from_its_start():
    with sandbox() as shop:
        populate(shop)
        long, short = shop.recommend(count=55), shop.recommend()
    assert long.item_ids[:10] == short.item_ids and len(set(long.item_ids)) == 55
