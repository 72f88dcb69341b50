import os
import subprocess
import sys

import numpy as np
import pytest

from thawline.config.content import ContentSettings
from thawline.domain.log import Item
from thawline.state.content import ContentIndex, matching

SETTINGS = ContentSettings()
NONE = np.zeros(0, np.int64)


def index_of(fields, fitted=True, settings=SETTINGS):
    items = [Item(n, f"i{n}", position=n + 1, **each) for n, each in enumerate(fields)]
    state = ContentIndex.fit(settings, items) if fitted else None
    return ContentIndex(settings, items, state), items


def change(index, items, number, **fields):
    position = max(item.position for item in items) + 1
    items[number : number + 1] = [Item(number, f"i{number}", position=position, **fields)]
    index.update([number])


def ranked(found):
    items, scores = found
    return items[np.argsort(-scores, kind="stable")].tolist()


def search(index, text):
    return ranked(index.likeness(NONE, [1.0], [text]).nearest(10))


def noise(count):
    words = np.random.default_rng(0).choice(list("bdgkmpvxz"), (count, 6, 6))
    return [{"title": " ".join("".join(word) for word in title)} for title in words]


def embedding(values):
    return np.array(values, "<f4").tobytes()


@pytest.mark.parametrize("fitted", [True, False])
@pytest.mark.parametrize(
    ("interest", "fields"),
    [
        ("sport", {"title": "Cup final tonight", "categories": ("Sports",)}),
        ("science fiction", {"title": "Alien", "categories": ("Horror", "Sci-Fi")}),
        ("technology", {"title": "New chips", "categories": ("Tech",)}),
        ("comedies", {"attributes": {"tags": ["comedy"], "price": 3.0}}),
        ("gardening", {"title": "Spring", "text": "What to do in the garden now"}),
        ("CAFE", {"title": "Le café du coin"}),
        ("经济", {"title": "中国经济增长放缓"}),
        ("猫", {"title": "我的猫很可爱"}),
        ("サッカー", {"title": "日本のサッカー代表"}),
        ("축구", {"title": "한국 축구가 이겼다"}),
        ("футбол", {"title": "Новости футбола"}),
        ("क्रिकेट", {"title": "भारत ने क्रिकेट मैच जीता"}),
        ("ฟุตบอล", {"title": "ข่าวฟุตบอลวันนี้"}),
    ],
)
def test_an_interest_finds_its_item_and_no_other(interest, fields, fitted):
    index, _ = index_of([*noise(200), fields, {}], fitted)
    assert search(index, interest) == [200]


def test_vectors_find_an_interest_too():
    index, _ = index_of([*noise(500), {"title": "Cup final", "categories": ("Sports",)}, {}])
    assert ranked(index.nearest(index.encode(["sport"])[0], 5))[0] == 500
    lengths = np.linalg.norm(index.vectors(np.array([0, 500, 501])), axis=1)
    assert lengths == pytest.approx([1, 1, 0], abs=1e-5)
    assert index.encode([]).shape == (0, 256) and not index.encode(["?!"]).any()


def test_rare_words_count_for_more():
    titles = ["news zebra", "news today", "wild zebra", *(f"news {n}" for n in range(20))]
    index, _ = index_of([{"title": title} for title in titles])
    common, rare = index.likeness([0], [1.0]).of([1, 2])
    assert rare > 3 * common > 0


def test_additions_edits_and_deletions_show_at_once():
    index, items = index_of([{"title": "violin lessons"}, *noise(20)])
    change(index, items, 21, title="violin strings")
    assert sorted(search(index, "violin")) == [0, 21]
    change(index, items, 0, title="drum lessons")
    assert search(index, "violin") == [21] and search(index, "drums") == [0]
    assert ranked(index.nearest(index.encode(["violin"])[0], 1)) == [21]
    change(index, items, 21, title="violin strings", deleted=True)
    assert search(index, "violin") == [] and not index.vectors(np.array([21])).any()


def test_a_fit_changes_no_answer():
    index, items = index_of([{"title": f"red item {n % 3}x"} for n in range(9)] + noise(20))
    stale = ContentIndex.fit(SETTINGS, items)
    change(index, items, 2, title="blue item")
    change(index, items, 29, title="red blue")
    everything = np.arange(30)
    for state in (None, stale, ContentIndex.fit(SETTINGS, items)):
        other = ContentIndex(SETTINGS, items, state)
        assert np.array_equal(other.vectors(everything), index.vectors(everything))
        scores = [each.likeness([2, 4], [1, 0.5]).of(everything) for each in (index, other)]
        assert scores[0] == pytest.approx(scores[1])


def test_the_space_is_the_same_in_another_process():
    code = (
        "from thawline.state.content import ContentIndex as C; from thawline.config.content import"
        " ContentSettings as S; print(C(S(), [], None).encode(['sport 经济']).tolist())"
    )
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    other = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert other.strip() == str(index_of([])[0].encode(["sport 经济"]).tolist())


def test_embeddings_decide_and_words_still_work_beside_them():
    index, items = index_of(
        [
            {"title": "Dune", "embedding": embedding([1, 0, 0])},
            {"title": "Foundation", "embedding": embedding([9e30, 1e30, 0])},
            {"title": "Emma", "embedding": embedding([0, 0, 1])},
            {"title": "Dune Messiah"},
            {"title": "Cooking"},
        ]
    )
    assert sorted(ranked(index.likeness([0], [1.0]).nearest(5))) == [0, 1, 3]
    assert index.likeness([2, 0], [1.0, 1.0]).closest(1) == 1
    assert search(index, "emma") == [2]
    change(index, items, 5, embedding=embedding([0, 0.1, 1]))
    assert ranked(index.likeness([2], [1.0]).nearest(2)) == [2, 5]


def test_long_embeddings_keep_their_angles():
    rng = np.random.default_rng(0)
    given = rng.normal(size=(30, 1536)) + rng.random((30, 1)) * 2
    given /= np.linalg.norm(given, axis=1, keepdims=True)
    for dimensions, error in ((None, 0.06), (1536, 0.002)):
        settings = ContentSettings(dimensions=dimensions)
        index, _ = index_of([{"embedding": embedding(row)} for row in given], settings=settings)
        vectors = index.vectors(np.arange(30))
        assert abs(vectors @ vectors.T - given @ given.T).mean() < error


def test_wrong_weights_are_refused():
    index, _ = index_of(noise(2))
    for weights in ([1.0], [1.0, np.nan]):
        with pytest.raises(ValueError, match="weights"):
            index.likeness([0], weights, ["text"])


def test_a_search_stays_in_bounds_when_items_arrive_as_it_begins(monkeypatch):
    index, items = index_of([{"title": "otter"}] * 3)
    likeness, search = index.likeness(NONE, [1.0], ["otter"]), matching._candidates.py_func

    def overtaken(wanted, weights, count, scratch, *_):
        for number in range(3, 40):
            change(index, items, number, title="otter")
        return search(wanted, weights, count, scratch, index._terms.buckets, *index._terms.backward)

    monkeypatch.setattr(matching, "_candidates", overtaken)  # uncompiled, it checks its bounds
    assert {0, 1, 2} <= set(ranked(likeness.nearest(50)))
