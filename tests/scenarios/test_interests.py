"""An interest means what it says, on real films and news, with and without a model."""

import shutil

import pytest

from support.servers import ids
from thawline.client import Event, Item

CLAIM = "Matches your interest in "


@pytest.fixture(params=["trained", "untrained"])
def site_of(request, serve):
    def start(name):
        site = serve(name)
        if request.param == "untrained":
            site.stop()
            shutil.rmtree(site.folder / ".thawline" / "models")
            site.start()
        return site

    return start


def ask(site, *interests, user="", count=10):
    """Each item of the list, with its reason."""
    response = site.client.recommend(user, count=count, interests=list(interests))
    assert len(response.items) == count
    return [(site.client.get_item(each.item_id), each.reason) for each in response.items]


def test_films(site_of):
    films = site_of("films")
    for interest, genre in ("films for kids", "Children"), ("I love science fiction", "Sci-Fi"):
        listed = ask(films, interest)
        claimed = [item for item, reason in listed if reason.startswith(CLAIM)]
        assert len(claimed) >= 6 and all(genre in item.categories for item in claimed)
        assert sum(genre in item.categories for item, _ in listed) >= 8

    famous = {films.find(title) for title in ("Toy Story (", "Aladdin (1992", "Lion King, The")}
    assert famous & {item.item_id for item, _ in ask(films, "films for kids")[:3]}

    for user in "", *films.users[:5]:
        for interest in "no horror", "thrillers, but nothing scary", "I don't like horror films":
            listed = ask(films, interest, user=user, count=50)
            assert not [item.title for item, _ in listed if "Horror" in item.categories]

    assert ask(films, "No Country for Old Men")[0][0].title == "No Country for Old Men (2007)"
    for interest in "films", "quantum knitting", "non-fiction":
        assert not any(reason.startswith(CLAIM) for _, reason in ask(films, interest))


def test_news(site_of):
    news = site_of("news")
    assert not any(reason.startswith(CLAIM) for _, reason in ask(news, "体育"))

    claimed = [item for item, reason in ask(news, "我喜欢教育新闻") if reason.startswith(CLAIM)]
    assert len(claimed) >= 5 and all("教育" in item.title for item in claimed)

    assert any("马航" in item.title for item, _ in ask(news, count=200))
    listed = ask(news, "不喜欢马航，想看经济", count=200)
    assert "经济" in listed[0][0].title and not any("马航" in item.title for item, _ in listed)


def test_a_withdrawn_title_is_not_quoted_and_a_deleted_one_is_not_found(films):
    titles = {"gone": "Zorblax the Great", "kept": "Zorblax Returns"}
    genres = ["Western", "IMAX"]
    films.client.upsert_items(
        Item(item_id=i, title=t, categories=genres) for i, t in titles.items()
    )
    films.client.record_events([Event(user_id="fan", item_id="gone", type="click")])
    assert any("Zorblax the Great" in reason for _, reason in ask(films, user="fan", count=50))
    films.client.delete_items(["gone"])
    assert not any("Zorblax" in reason for _, reason in ask(films, user="fan", count=50))
    response = films.client.recommend("", interests=["zorblax"])
    assert ids(response)[0] == "kept" and "gone" not in ids(response)
