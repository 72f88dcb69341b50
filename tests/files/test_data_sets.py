"""The commands of docs/files.md, on the public data sets."""

from collections import Counter

import pytest

from support.optional import data_set
from thawline.domain.errors import InvalidInput
from thawline.files import EventOptions, ItemOptions, import_events, import_items


def types(store):
    return Counter(event.type for event in store.iter_events())


def test_movielens_catalogue(store):
    folder = data_set("ml-latest-small")
    report = import_items(store, [folder / "movies.csv", folder / "tags.csv"])
    assert (report.accepted, report.rejected) == (9_742, 0)
    toy_story = store.item("1")
    assert (toy_story.title, toy_story.categories[0]) == ("Toy Story (1995)", "Adventure")
    assert toy_story.attributes == {"tags": ["pixar", "fun"]}


@pytest.mark.slow
def test_movielens_ratings(store):
    import_events(store, data_set("ml-latest-small") / "ratings.csv")
    assert types(store) == {"rating": 100_836}


@pytest.mark.slow
def test_amazon_beauty(store):
    folder = data_set("amazon-beauty")
    items = import_items(store, folder / "items.csv", ItemOptions(category_col="attributes"))
    assert items.accepted == 12_101
    assert store.item("9759091062").categories[-1] == "Creams, Gels & Lotions"
    assert import_events(store, folder / "interactions.csv").accepted == 198_502


@pytest.mark.slow
def test_caixin_news(store):
    folder = data_set("caixin-news")
    assert import_items(store, folder / "articles.csv").accepted == 2_305
    assert import_events(store, folder / "clicks.csv").accepted == 84_657
    assert not any(item.bare for item in store.items())


@pytest.mark.slow
def test_deskdrop(store):
    assert import_events(store, data_set("deskdrop") / "users_interactions.csv.gz").rejected == 0
    assert set(types(store)) == {"view", "like", "bookmark", "follow", "comment created"}
    assert store.item("-3499919498720038879")


@pytest.mark.slow
def test_online_retail(store):
    path = data_set("online-retail") / "invoices.csv.gz"
    with pytest.raises(InvalidInput, match="--float-ids"):
        import_events(store, path)
    report = import_events(store, path, EventOptions(float_ids="integer"))
    assert (report.read, report.rejected) == (541_909, 135_080)
    assert types(store) == {"purchase": 397_924, "return": 8_905}
    assert store.users(["17850"], store.head())["17850"].events
    import_items(store, path, ItemOptions(attribute_col=("UnitPrice",)))
    assert all(item.title for item in store.items())
    assert store.item("84406B").title == "CREAM CUPID HEARTS COAT HANGER"
    assert store.item("84612B") is None  # its only line says "thrown away"
