"""Each recipe on a public data set, imported and trained as its page says."""

import csv
import runpy
from collections import Counter
from pathlib import Path

import pytest

from support.optional import data_set
from support.recipes import light
from thawline.notebook import Workspace

pytestmark = pytest.mark.slow


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def ids(recommendations):
    return [each.item_id for each in recommendations]


def test_a_shop_without_order_ids():
    benchmark = runpy.run_path(Path(__file__).parents[2] / "benchmarks/shop.py")
    path, cut = data_set("online-retail") / "invoices.csv.gz", benchmark["CUT"]
    tasks = benchmark["shop_tasks"](path, cut)
    with Workspace(config=light("shop")) as shop:
        benchmark["import_sales"](shop, path, cut, order_ids=False)
        shop.train(budget=60)
        ndcg = [score for score, _ in benchmark["scores"](shop, tasks).values()]
        print(ndcg)
        for score, least in zip(ndcg, (0.285, 0.33, 0.5, 0.32), strict=True):
            assert score > least

        bought = ids(shop.recommend("12350", 100, placement="again"))
        assert len(bought) == 16 and not set(bought) & set(ids(shop.recommend("12350", 500)))
        found = [*bought[:5], "22423", "85099B", "23084", "22086", "22727"]
        reordered = ids(shop.recommend("12350", placement="search", candidate_ids=found))
        assert sorted(reordered) == sorted(found)
        assert all("JUMBO" in each.title for each in shop.similar_items("85099B", 5))


def test_a_publisher():
    folder = data_set("caixin-news")
    clicks = sorted(rows_of(folder / "clicks.csv"), key=lambda row: int(row["timestamp"]))
    end, reader = int(clicks[-1]["timestamp"]), clicks[-1]["user_id"]
    today = Counter(row["news_id"] for row in clicks if int(row["timestamp"]) > end - 86_400)
    read = {row["news_id"] for row in clicks if row["user_id"] == reader}
    by_first_click = list(dict.fromkeys(row["news_id"] for row in clicks))
    with Workspace(config=light("news")) as site:
        site.import_items(folder / "articles.csv")
        site.import_events(folder / "clicks.csv")
        site.train(budget=30)
        chart = site.recommend(reader, placement="most_read")
        assert ids(chart) == ids(site.recommend(placement="most_read"))
        assert set(ids(chart)[:5]) <= dict(today.most_common(10)).keys()
        assert ids(site.recommend(reader, 3, placement="latest")) == by_first_click[:-4:-1]
        digest = ids(site.recommend(reader, placement="email"))
        assert len(digest) == 10 and not read & set(digest)
        story = next(each for each in chart if "支付宝" in each.title)
        assert all("宝" in each.title for each in site.similar_items(story.item_id, 3))


def test_a_video_site():
    """A rating stands in for how much was watched."""
    folder = data_set("ml-latest-small")
    own = [row for row in rows_of(folder / "ratings.csv") if row["userId"] == "18"]
    own.sort(key=lambda row: -int(row["timestamp"]))
    watches = "SELECT userId, movieId, timestamp, rating::DOUBLE * 20 AS value FROM file"
    with Workspace(config=light("video")) as site:
        site.import_items(folder / "movies.csv")
        site.import_events(folder / "ratings.csv", sql=watches, type="watch")
        site.train(budget=30)
        unfinished = [row["movieId"] for row in own if float(row["rating"]) < 4.5]
        assert ids(site.recommend("18", placement="continue")) == unfinished[:10]
        for placement in "default", "next", "latest":
            films = ids(site.recommend("18", placement=placement))
            assert len(films) == 10 and not {row["movieId"] for row in own} & set(films)
        trending = site.recommend("18", placement="trending")
        assert ids(trending) == ids(site.recommend(placement="trending"))
        assert any("(2018)" in each.title for each in trending)
        (following,) = site.recommend(count=1, placement="next", recent_item_ids=["4993"])
        assert following.title.startswith("Lord of the Rings")
        assert site.similar_items("260", 1)[0].title.startswith("Star Wars")
