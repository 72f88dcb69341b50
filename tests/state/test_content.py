import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from support.tables import table_of
from thawline.config.content import ContentSettings
from thawline.domain.log import Item
from thawline.plugin import GOOD_MATCH
from thawline.state.content import ContentIndex

SETTINGS = ContentSettings()
NONE = np.zeros(0, np.int64)


def index_of(fields, fitted=True, settings=SETTINGS):
    items = table_of([Item(n, f"i{n}", position=n + 1, **each) for n, each in enumerate(fields)])
    state = ContentIndex.fit(settings, items) if fitted else None
    return ContentIndex(settings, items, state), items


def change(index, items, number, **fields):
    position = max(item.position for item in items) + 1
    items.put([Item(number, f"i{number}", position=position, **fields)])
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


def test_a_fit_keeps_the_index_until_many_items_change_or_one_is_deleted():
    index, items = index_of([{"title": "drum"}, *noise(599)])
    first = ContentIndex.fit(SETTINGS, items)
    change(index, items, 0, title="violin")
    second = ContentIndex.fit(SETTINGS, items, first)
    change(index, items, 600, title="violin bow")
    third = ContentIndex.fit(SETTINGS, items, second)
    assert third["codes"] is first["codes"]
    loaded, everything = ContentIndex(SETTINGS, items, third), np.arange(601)
    assert search(loaded, "violin") == [0, 600] and search(loaded, "drum") == []
    assert np.array_equal(loaded.vectors(everything), index.vectors(everything))

    change(index, items, 1, deleted=True)
    fourth = ContentIndex.fit(SETTINGS, items, third)
    assert "stale" not in fourth and not fourth["codes"][1].any()
    for number in range(2, 6):
        change(index, items, number, title="cello")
    assert "stale" not in ContentIndex.fit(SETTINGS, items, fourth)


def test_the_space_is_the_same_in_another_process():
    code = (
        "from thawline.state import Catalogue as C; from thawline.config.content import"
        " ContentSettings as S; print(C([], S()).encode(['sport 经济']).tolist())"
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


def test_a_search_that_began_before_the_index_grew_stays_within_its_arrays():
    index, items = index_of([{"title": "otter"}] * 3)
    change(index, items, 3, title="otter")
    likeness = index.likeness([0], [1.0])
    for number in range(4, 200):
        change(index, items, number, title=f"otter w{number}")
    found = ranked(likeness.nearest(500))
    assert {0, 1, 2, 3} <= set(found) and max(found) < len(likeness._inverted[3])


def test_no_term_of_a_search_is_dropped():
    titles = [each["title"] for each in noise(300)]
    words = [{"title": word} for title in titles for word in title.split()]
    index, _ = index_of([*({"title": title} for title in titles), *words])
    for first in range(0, 300, 5):
        likeness = index.likeness(np.arange(first, first + 5), np.ones(5))
        assert (likeness.of(np.arange(30) + 300 + 6 * first) > 0.1).all()


def test_a_deleted_items_words_are_not_in_the_next_fit():
    kept, gone = {"title": "drum"}, {"title": "violin", "text": "secret", "deleted": True}
    state = ContentIndex.fit(SETTINGS, index_of([kept, gone])[1])
    assert len(state["hashes"]) == 1 and not state["codes"][1].any()


CATALOGUE = {
    "A Serbian Film (2010)": "Horror|Thriller",
    "Kids (1995)": "Drama",
    "Up (2009)": "Children|Animation",
    "Saw (2004)": "Horror",
    "No Horror (2001)": "Horror",
    "Amelie (2001)": "Comedy|Romance",
    "Airplane! (1980)": "Comedy",
    "No Country for Old Men (2007)": "Crime",
    "Grumpy Old Men (1993)": "Comedy",
    "Pride and Prejudice (1995)": "Romance",
    "Pride (2014)": "Drama",
    "Star Wars: Episode IV (1977)": "Sci-Fi",
    "Platoon (1986)": "War",
    "Animal Farm": "Fiction",
    "Sapiens": "Non-Fiction",
    "Routers": "IT",
    "Sugar-free gum": "",
    "Brown sugar": "",
    "教育改革": "",
    "体育产业": "",
    "中国经济放缓": "",
    "美国经济回暖": "",
    "非洲不动产": "",
}
HORROR, COMEDY = "A Serbian Film|Saw|No Horror", "Amelie|Airplane!|Grumpy Old Men"


@pytest.fixture(scope="module", params=[True, False], ids=["fitted", "unfitted"])
def catalogue(request):
    fields = [{"title": t, "categories": tuple(c.split("|"))} for t, c in CATALOGUE.items()]
    return index_of(fields, request.param)


@pytest.mark.parametrize(
    ("interest", "matched", "refused"),
    [
        ("films for kids", "Up", ""),
        ("movies", "", ""),
        ("the", "", ""),
        ("IT", "Routers", ""),
        ("war", "Platoon", ""),
        ("Star Wars", "Star Wars: Episode IV", ""),
        ("romantic comedies", "Amelie", ""),
        ("animals", "Animal Farm", ""),
        ("old quantum physics", "", ""),
        ("no horror", "", HORROR),
        ("I don’t want to see any horror films", "", HORROR),
        ("horror isn't my thing", "", HORROR),
        ("Horror? No thanks", "", HORROR),
        ("no gory horror", "", HORROR),
        ("non-horror", "", HORROR),
        ("anything but horror", "", HORROR),
        ("nothing but horror", HORROR, ""),
        ("comedy but nothing scary", COMEDY, HORROR),
        ("not horror but comedy", COMEDY, HORROR),
        ("no horror, comedy please", COMEDY, HORROR),
        ("I hate horror and love comedy", COMEDY, HORROR),
        ("no horror, crime or comedy", "", f"{HORROR}|No Country for Old Men|{COMEDY}"),
        ("No Country for Old Men", "No Country for Old Men", ""),
        ("Pride and Prejudice", "Pride and Prejudice", ""),
        ("fiction", "Animal Farm", ""),
        ("non-fiction", "Sapiens", "Animal Farm"),
        ("sugar free", "Sugar-free gum", ""),
        ("no sugar", "", "Brown sugar"),
        ("体育", "体育产业", ""),
        ("我喜欢体育新闻", "体育产业", ""),
        ("中国经济", "中国经济放缓", ""),
        ("教育和体育", "教育改革|体育产业", ""),
        ("非洲", "非洲不动产", ""),
        ("不动产", "非洲不动产", ""),
        ("不喜欢体育，想看教育", "教育改革", "体育产业"),
        ("对体育不感兴趣", "", "体育产业"),
    ],
)
def test_an_interest_means_what_it_says(catalogue, interest, matched, refused):
    index, items = catalogue

    def titles(numbers):
        return {items[number].title.split(" (")[0] for number in numbers}

    good = [
        n for each in index.search([interest]) for n in each.items[each.strengths >= GOOD_MATCH]
    ]
    assert titles(good) == set(matched.split("|")) - {""}
    assert titles(index.refused([interest])) == set(refused.split("|")) - {""}
    if not matched:
        assert search(index, interest) == []


def test_a_refusal_covers_an_item_added_since():
    index, items = index_of([{"title": "horror"}, {"title": "comedy"}])
    assert index.refused(["no horror"]).tolist() == [0]
    change(index, items, 2, categories=("Horror",))
    change(index, items, 0, title="drama")
    assert index.refused(["no horror"]).tolist() == [2]


def test_the_language_gives_the_stemmer_and_the_stop_words():
    titles = [{"title": "Eine Nachricht"}, {"title": "Für Elise"}]
    index, _ = index_of(titles, settings=ContentSettings(language="german"))
    assert search(index, "für die Nachrichten") == [0]
    with pytest.raises(ValueError, match="german"):
        ContentSettings(language="de")


@pytest.mark.parametrize(
    ("first", "second", "alike"),
    [
        (("Toy Story (1995)", "Animation"), ("Toy Story 2 (1999)", "Animation"), True),
        (("Platoon", "War"), ("Dunkirk", "War"), True),
        (("The Station Agent (2003)", "Drama"), ("Central Station (1998)", "Drama"), False),
        (("The Room Next Door (2024)", "Drama"), ("The Spy Next Door (2010)", "Comedy"), False),
        (("Paddington (2014)", "Children|Animals"), ("Babe (1995)", "Children|Animals"), True),
        (("Paddington (2014)", "Children"), ("Children of Men (2006)", "Drama"), False),
        (("Magnolia (1999)", "Drama"), ("Iris (1999)", "Drama"), False),
    ],
)
def test_a_broad_category_and_a_chance_word_are_no_resemblance(first, second, alike):
    pair = [{"title": t, "categories": tuple(genres.split("|"))} for t, genres in (first, second)]
    index, _ = index_of([*pair, *({**each, "categories": ("Drama",)} for each in noise(50))])
    assert index.likeness([0], [1.0]).resembled(1) == (0 if alike else None)


def test_interests_leave_a_bounded_cache(monkeypatch):
    monkeypatch.setattr("thawline.state.content.search._CACHE_BYTES", 200_000)
    index, _ = index_of(noise(5))
    characters = np.random.default_rng(0).integers(0x4E00, 0x9FFF, (300, 2_000))
    texts = ["".join(map(chr, row)) for row in characters]
    index.search(["warm"])
    tracemalloc.start()
    for text in texts:
        index.refused([text[1:]])
        index.search([text[2:]])
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 300_000
