"""A catalogue that maps a snapshot is the same as one that was given every item."""

from unittest.mock import patch

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from thawline.config.content import ContentSettings
from thawline.domain.log import Item
from thawline.domain.notes import Notes
from thawline.pipeline.editions import Editions
from thawline.state import Catalogue, item_table
from thawline.state.filters import selections
from thawline.store import load_part, save_part

CONTENT = ContentSettings()
WORDS = st.sampled_from(["p", "Q", "q", "", "2024-01-02"])
VALUES = WORDS | st.sampled_from([-0.0, 0.0, 2.5, True, False]) | st.lists(WORDS, max_size=2)
FIELDS = st.fixed_dictionaries(
    {
        "title": WORDS,
        "categories": st.lists(WORDS, max_size=2).map(tuple),
        "attributes": st.dictionaries(st.sampled_from("ab"), VALUES),
        "publish_time": st.sampled_from([None, 5, 2 * 10**15]),
        "deleted": st.booleans(),
        "embedding": st.sampled_from([b"", np.ones(2, "<f4").tobytes()]),
        "notes": st.sampled_from([None, Notes(3, ("cosy",), "m"), Notes()]),
    }
)
FILTERS = [
    *("a = 'p'", "NOT a IN ['q', 2.5]", "a = 0", "a = true", "b > 1", "b > '2020-01-01'"),
    *("a IS NULL", "category IS NULL", "title IS NULL", "category = 'p'", "title = 'Q'"),
    *("item_id IN ['é1', 'é4']", "publish_time > '2000-01-01'", "publish_time IS NULL"),
]


def stored(items, folder):
    save_part(folder, "part", Catalogue.snapshot_of(items))
    return load_part(folder, "part")


def all_about(catalogue, editions=None):
    filters, appeal, editions = catalogue.filters, catalogue.appeal, editions or Editions(catalogue)
    groups = ("title",), ("category",), ("a", "b")
    return {
        "items": list(catalogue.items),
        "ids": list(catalogue.ids),
        "numbers": catalogue.numbers([f"é{n}" for n in range(12, -1, -1)]).tolist(),
        "namesakes": [sorted(editions.namesakes(np.array([n]))) for n in range(len(catalogue))],
        "windows": catalogue.windows.tolist(),
        "groups": [catalogue.groups(each)[: len(catalogue)].tolist() for each in groups],
        "filters": [filters.select(filters.bind(each)).items.tolist() for each in FILTERS],
        "names": filters.fields.snapshot(),
        "appeal": appeal and (appeal.ranked.tolist(), appeal.dated.tolist()),
        "changed": catalogue.items.changed_after(4).tolist(),
    }


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(FIELDS, max_size=8), st.lists(st.tuples(st.integers(0, 9), FIELDS), max_size=4))
def test_a_snapshot_changes_no_answer(tmp_path_factory, first, later):
    items = [Item(n, f"é{n}", position=n, **each) for n, each in enumerate(first)]
    with (
        patch.multiple(selections, BLOCK_ROWS=3, PATCH_ROWS=1),
        patch.object(item_table, "_CHUNK", 5),
    ):
        snapshot = stored(items, tmp_path_factory.mktemp("model"))
        running, changed = Catalogue([], CONTENT, snapshot=snapshot), {}
        assert all_about(running) == all_about(Catalogue(items, CONTENT))
        editions = Editions(running)
        for position, (wanted, fields) in enumerate(later, 10):
            number = min(wanted, len(items))
            changed[number] = Item(number, f"é{number}", position=position, **fields)
            items[number : number + 1] = [changed[number]]
            running.update([changed[number]])
            editions.update([number])
        started = Catalogue(sorted(changed.values()), CONTENT, snapshot=snapshot)
        assert all_about(running, editions) == all_about(started)
        assert all_about(started) == all_about(Catalogue(items, CONTENT))
        assert list(running.items) == items


def test_only_the_very_id_finds_an_item(tmp_path):
    ids = [f"{'a' * (n % 4)}{n // 4}" for n in range(2_000)]
    snapshot = stored(list(map(Item, range(len(ids)), ids)), tmp_path)
    catalogue = Catalogue([Item(2_000, "new")], CONTENT, snapshot=snapshot)
    assert catalogue.numbers(ids).tolist() == list(range(2_000))
    strangers = ["", "a", "a1\0a2", "\0", "\ud800", "a4999", "ne", *(f"{each}x" for each in ids)]
    assert catalogue.numbers(["new", *strangers, "a1", "new"]).tolist() == [2_000, 5, 2_000]
    assert catalogue.ids[-2:] == [ids[-1], "new"] and catalogue.number("a") is None


def test_a_workers_changes_reach_neither_the_model_nor_other_workers(tmp_path):
    snapshot = stored([Item(n, str(n), "Same") for n in range(16)], tmp_path)
    ours, theirs = (Catalogue([], CONTENT, snapshot=snapshot) for _ in range(2))
    ours.update([Item(0, "0", "Other", hidden=True), Item(16, "16")])
    assert not ours.groups(("title",)).flags.owndata
    assert ours.end_times[0] < 0 < theirs.end_times[0]
    assert np.array_equal(load_part(tmp_path, "part")["windows"][:16], theirs.windows)
