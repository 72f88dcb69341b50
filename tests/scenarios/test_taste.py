"""What a user has just shown or picked decides their list, on real films."""

from datetime import UTC, datetime

from support.servers import ids
from thawline.client import Event

WESTERNS = (
    "Unforgiven (",
    "Tombstone",
    "Good, the Bad and the Ugly",
    "Butch Cassidy",
    "Fistful of Dollars",
    "For a Few Dollars More",
    "Once Upon a Time in the West",
    "High Noon",
    "Magnificent Seven, The (1960",
    "Outlaw Josey Wales",
)
ANIMATED = "Toy Story (", "Shrek (", "Finding Nemo", "Aladdin (1992", "Lion King, The"


def test_a_streak_of_westerns_wins_seven_slots(films):
    westerns = [films.find(title) for title in WESTERNS]
    for user, clicks in ("newcomer", 10), ("early", 8), (films.users[0], 8), (films.users[9], 8):
        films.client.record_events([Event(user_id=user, item_id=i) for i in westerns[:clicks]])
        listed = [films.client.get_item(item) for item in ids(films.client.recommend(user))]
        assert sum("Western" in item.categories for item in listed) >= 7, user


def test_five_picks_give_the_same_list_in_either_order(serve):
    films = serve("films", "[strategies.bandit]\nshare = 0")
    picks, time = [films.find(title) for title in ANIMATED], datetime.now(UTC)
    for user, items in ("forwards", picks), ("backwards", picks[::-1]):
        films.client.record_events(
            [Event(user_id=user, item_id=item, type="like", event_time=time) for item in items]
        )
    forwards, backwards = (ids(films.client.recommend(user)) for user in ("forwards", "backwards"))
    assert forwards == backwards
