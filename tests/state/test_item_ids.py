import numpy as np

from thawline.state.int_map import slots_for
from thawline.state.item_ids import ItemIds, _fill


def test_ids_are_found_among_the_stored_and_the_added():
    stored = [f"item-{number}" for number in range(1_000)] + ["é", "经济"]
    ids = ItemIds(ItemIds.build(stored))
    ids.append("late")
    asked = ["late", "item-", "item-9990", *stored, "a\0b"]
    assert ids.numbers(asked).tolist() == [len(stored), *range(len(stored))]
    assert ids.of([0, 1_001, 1_002]) == ["item-0", "经济", "late"]


def test_an_id_whose_hash_is_taken_is_still_found():
    state = ItemIds.build(["first", "second"])
    keys, values = slots_for(3)
    of_second = state["id_keys"][state["id_values"] == 2].item()
    keys[of_second % len(keys)], values[of_second % len(keys)] = of_second, 1
    _fill(state["id_text"], state["id_starts"], (keys, values))
    assert np.count_nonzero(keys == of_second + 1) == 1
    ids = ItemIds(state | {"id_keys": keys, "id_values": values})
    assert ids.numbers(["second", "first", "third"]).tolist() == [1, 0]
