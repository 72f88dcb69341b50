import csv
import subprocess
import sys

import pandas as pd
import polars as pl
import pytest

from support.servers import thawline
from thawline.notebook import ThawlineError, Workspace

CONFIG = """
[placements]
default = { routes = [{ name = "all", use = "item_cf" }], fallback = ["popular"], rerank = [] }
"""
ITEMS = {"id": list(range(20)), "title": [f"={n}" for n in range(20)], "price": [1.5] * 20}
# Even users choose among the even items, and odd users among the odd.
EVENTS = {"user": [], "item": [], "time": []}
for turn in range(6):
    for user in range(-20, 20):
        EVENTS["user"].append(user)
        EVENTS["item"].append((user + 2 * turn) % 20)
        EVENTS["time"].append(
            pd.Timestamp("2025-01-01") + pd.Timedelta(minutes=len(EVENTS["time"]))
        )


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "thawline.toml").write_text(CONFIG)
    with Workspace(folder) as site:
        site.import_items(pd.DataFrame(ITEMS).set_index("id"))
        site.import_events(pd.DataFrame(EVENTS))
        site.import_users(pl.DataFrame({"user_id": ["quiet", "3"], "country": ["fr", None]}))
        yield site


def test_both_libraries_store_the_same_events(site):
    floats = pd.DataFrame(EVENTS).astype({"item": float, "user": "category"})
    for frame in pl.DataFrame(EVENTS), pl.LazyFrame(EVENTS), floats:
        report = site.import_events(frame, float_ids="integer")
        assert (report.accepted, report.duplicates) == (0, 240)


def test_an_id_that_pandas_made_a_float_is_the_same_id(site):
    row = pd.DataFrame({"user": [3], "item": [5], "rating": [4.5]}).iloc[0]
    assert site.recommend(row.user) == site.recommend("3")
    assert site.similar_items(row["item"]) == site.similar_items("5")


def test_a_frame_is_not_taken_for_the_users_that_its_columns_name(site):
    with pytest.raises(ThawlineError, match="one column"):
        site.recommend(pd.DataFrame({"user": [3]}))


async def test_it_recommends_while_an_event_loop_runs_as_in_a_notebook(site):
    rows = site.recommend(3, count=2)
    assert [(row.user_id, row.rank, row.title) for row in rows] == [
        ("3", 1, "=15"),
        ("3", 2, "=17"),
    ]
    assert list(pd.DataFrame(rows)) == pl.DataFrame(rows).columns == list(rows[0]._fields)
    assert {row.item_id for row in site.recommend(pd.Series([2, 4]), candidate_ids=[1, 18])} == {
        "1",
        "18",
    }
    assert site.recommend(recent_item_ids=[4])[0].item_id == "6"
    assert all(int(row.item_id) % 2 for row in site.similar_items(5, count=4))


def test_everyone_gets_one_list_and_the_same_as_alone(site):
    rows = list(site.recommend_all(count=3))
    assert len(rows) == 3 * 41
    assert [row for row in rows if row.user_id == "-7"] == site.recommend(-7, count=3)


def test_an_audience_has_the_items_taste_and_has_not_had_it(site):
    had = {str(u) for u, item in zip(EVENTS["user"], EVENTS["item"], strict=True) if item == 4}
    found = [prospect.user_id for prospect in site.audience(4, count=6)]
    assert len(found) == 6 and not had & set(found)
    assert not any(int(user) % 2 for user in found)
    with pytest.raises(ThawlineError, match="not in the catalogue"):
        site.audience("missing")


def test_errors_and_rejections_speak_of_the_frame():
    with Workspace() as site:
        with pytest.raises(ThawlineError, match=r"^the frame.*user_col") as error:
            site.import_events(pd.DataFrame({"who": ["a"], "item": ["b"]}))
        assert "--" not in str(error.value)
        with pytest.raises(ThawlineError, match="a dict is not a pandas or Polars frame"):
            site.import_events(EVENTS)
        with pytest.warns(match="Rejected 1: .*the frame line 2"):
            site.import_events(pd.DataFrame({"who": ["a", None], "item": "b"}), user_col="who")


def test_a_temporary_workspace_keeps_away_from_real_storage(tmp_path, monkeypatch):
    monkeypatch.setenv("THAWLINE_DATABASE_URL", f"sqlite:///{tmp_path}/real.db")
    monkeypatch.chdir(tmp_path)
    with Workspace(config='storage.models = "models"') as site:
        site.import_events(pl.DataFrame(EVENTS))
        assert len(site.recommend(1, count=5)) == 5
    assert not list(tmp_path.iterdir()) and not site.folder.exists()


def test_the_commands_write_what_the_workspace_gives(site):
    assert not thawline(site.folder, "lists", "lists.csv", "--count", 2).returncode
    with (site.folder / "lists.csv").open(encoding="utf-8-sig") as file:
        written = [(row["item_id"], row["title"]) for row in csv.DictReader(file)]
    assert written == [(r.item_id, f"'{r.title}") for r in site.recommend_all(2)]
    assert "--overwrite" in thawline(site.folder, "lists", "lists.csv").stderr
    assert not thawline(site.folder, "audience", 4, "best.parquet", "--count", 3).returncode
    assert pl.read_parquet(site.folder / "best.parquet").rows() == site.audience(4, 3)


@pytest.mark.slow
def test_recorded_lists_can_be_credited(site):
    assert not thawline(site.folder, "lists", "sent.jsonl", "--record").returncode
    sent = set(pl.read_ndjson(site.folder / "sent.jsonl")["request_id"])
    assert len(sent) == 41
    with site._changing() as store:
        assert {each.request_id for each in store.exposures.latest(100)} == sent


def test_a_script_without_a_main_guard_trains_and_evaluates(site, tmp_path):
    (tmp_path / "script.py").write_text(f"""
from thawline.notebook import Workspace
with Workspace({str(site.folder)!r}) as site:
    scores = site.evaluate("last", strategies=["item_cf"], count=1)
    (score,) = (s for s in scores if (s.group, s.metric) == ("all", "hit_rate"))
    print(site.train()["events"], score.value)
""")
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert done.stdout.split() == ["240", "1.0"], done.stderr
