import gzip
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from support.stores import open_store
from thawline.config.events import EventSettings
from thawline.domain.log import Entries
from thawline.domain.records import ItemPatch
from thawline.domain.writes import DeleteUser, UpsertItems
from thawline.testing import Sandbox
from thawline.training.fitting import InProcessFitter
from thawline.training.reading import read_log

LISTS = pd.DataFrame(
    {"user_id": [7, 7, 7, 8], "item_id": [2, 3, 1, 4], "score": [0.5, 0.9, 0.1, 0.3]}
)


def sandbox(plugin, **options):
    keys = "\n".join(f"{key} = {json.dumps(str(value))}" for key, value in options.items())
    box = Sandbox(f"""
        [strategies.other]
        plugin = "{plugin}"
        {keys}
        [placements]
        default = {{ routes = [{{ name = "all", use = "other" }}], fallback = [], rerank = [] }}
        similar = {{ routes = [{{ name = "all", use = "other" }}], fallback = [] }}
    """)
    for item in "12345":
        box.item(item)
    return box


def own(box, user="", **fields):
    answer = box.recommend(user, **fields)
    return [item for item, by in zip(answer.item_ids, answer.sources, strict=True) if by == "other"]


def nested(path):
    rows = [{"user_id": 7, "item_id": [3, 2, 1]}, {"user_id": 8, "item_id": [4]}]
    path.write_text("\n".join(map(json.dumps, rows)))


SPELLINGS = {
    "plain.csv": lambda path: LISTS.to_csv(path, index=False),
    "[index].csv": LISTS.to_csv,
    "excel.CSV": lambda path: LISTS.rename(columns=str.upper).to_csv(
        path, index=False, sep=";", encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "floats.tsv": lambda path: LISTS.astype(float).to_csv(path, index=False, sep="\t"),
    "ranks.csv.gz": lambda path: path.write_bytes(
        gzip.compress(b"user_id,item_id,rank\n7,1,10\n7,3,1\n8,4,1\n7,2,2\n7,unknown,3\n")
    ),
    "order.csv": lambda path: path.write_text("user_id, item_id\n7, 3\n8, 4\n7, 2\n7, 1\n"),
    "lists.parquet": lambda path: pl.DataFrame(LISTS.to_dict("list")).write_parquet(path),
    "nested.jsonl": nested,
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_lists_are_served_however_they_were_saved(tmp_path, name):
    SPELLINGS[name](tmp_path / name)
    with sandbox("precomputed_lists", file=tmp_path / name) as box:
        assert own(box, "7") == []
        box.fit()
        assert [own(box, user) for user in "789"] == [["3", "2", "1"], ["4"], []]


def test_the_hosts_rules_and_erasure_hold(tmp_path):
    LISTS.to_csv(tmp_path / "lists.csv")
    with sandbox("precomputed_lists", file=tmp_path / "lists.csv") as box:
        box.fit()
        box.event("7", "3")
        box.item("1", hidden=True)
        assert own(box, "7") == ["2"]
        box.engine.apply(Entries(100, 100, erased_users=["7"]), {})
        box.snapshot()
        box.restart()
        assert (own(box, "7"), own(box, "8")) == ([], ["4"])


@pytest.mark.parametrize("kind", ["lists", "factors"])
def test_a_training_passes_over_an_erased_user_who_is_still_in_the_file(tmp_path, sqlite_url, kind):
    files = {"file": "user_id,item_id\n6,3\n7,1\n8,2\n"}
    if kind == "factors":
        files = {"items": "item_id,x,y\n1,1,0\n2,0,1\n", "users": "user_id,x,y\n7,1,0\n8,0,1\n"}
    for name, text in files.items():
        (tmp_path / f"{name}.csv").write_text(text)
    items = UpsertItems([ItemPatch(item_id, "A title " + item_id) for item_id in "12345"])
    with open_store(sqlite_url) as store:
        store.write([items, DeleteUser("7")])
        log = pickle.loads(pickle.dumps(read_log(store, EventSettings())))  # as a fit gets it
    with sandbox(f"precomputed_{kind}", **{n: tmp_path / f"{n}.csv" for n in files}) as box:
        fitter = InProcessFitter(box.config, log, None, 1, 0)
        fitter.before_cut({})
        box.parts = fitter.catch_up().parts
        box.restart()
        assert (own(box, "7"), own(box, "8")) == ([], ["2"])


def test_lists_by_item_answer_similar_items(tmp_path):
    (tmp_path / "pairs.csv").write_text("anchor_id,item_id\n1,5\n1,4\n2,3\n")
    with sandbox("precomputed_lists", file=tmp_path / "pairs.csv") as box:
        box.fit()
        assert own(box, similar_to="1", placement="similar") == ["5", "4"]
        assert own(box, recent_item_ids=["1", "2"]) == ["3"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("user,item_id\n7,1\n", "needs a column user_id or anchor_id, and has user, item_id"),
        ("user_id,item_id\n", "no rows"),
        ("user_id,item_id\n7,sku-1\n", "ids like 'sku-1', and the catalogue like '1'"),
        ("user_id,item_id\n7,1\n,2\n", "a row has no user_id"),
        ("user_id,item_id,score\n7,1,1\n7,2,\n", "score is missing"),
        ("user_id,item_id,score\n7,1,high\n", "'high'"),
    ],
)
def test_a_bad_file_of_lists_names_its_fault(tmp_path, text, cause):
    (tmp_path / "lists.csv").write_text(text)
    with (
        sandbox("precomputed_lists", file=tmp_path / "lists.csv") as box,
        pytest.raises(ValueError, match=f"lists.csv: .*{cause}"),
    ):
        box.fit()


@pytest.mark.parametrize("layout", ["columns", "lists", "text"])
def test_factors_rank_by_inner_product_and_fold_newcomers_in(tmp_path, layout):
    def saved(key, ids, factors):
        path = tmp_path / f"{key}.{'parquet' if layout == 'lists' else 'csv'}"
        if layout == "lists":
            pl.DataFrame({key: ids, "factors": factors}).write_parquet(path)
        elif layout == "text":
            pd.DataFrame({key: ids, "factors": factors.tolist()}).to_csv(path)
        else:
            pd.DataFrame(factors, pd.Index(ids, name=key)).to_csv(path)
        return path

    items = np.array([[1, 0], [0.9, 0.1], [0.1, 1], [0.2, 0.8], [5, 5]])
    users = np.array([[1, -1], [-1, 2.0]])
    files = {
        "items": saved("item_id", ["1", "2", "3", "4", "unknown"], items),
        "users": saved("user_id", ["a", "b"], users),
    }
    with sandbox("precomputed_factors", **files) as box:
        box.fit()
        box.item("new")
        assert (own(box, "a"), own(box, "b")) == (list("1243"), list("3421"))
        assert own(box, "a", candidate_ids=["3", "new", "2"]) == ["2", "3"]
        assert own(box, "stranger") == []
        assert own(box, "stranger", recent_item_ids=["3"])[0] == "4"
        assert own(box, "b", similar_to="1", placement="similar")[0] == "2"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("item_id\n1\n", "no factors"),
        ("item_id,a,b\n1,1,\n", "missing or not finite"),
        ("item_id,a,b\n1,1,2\n1,2,3\n", "two rows"),
        ('item_id,v\n1,"[1, 2]"\n2,"[1]"\n', "different numbers"),
        ("item_id,title,a\n1,Lamp,2\n", "'Lamp'"),
    ],
)
def test_a_bad_file_of_factors_names_its_fault(tmp_path, text, cause):
    (tmp_path / "items.csv").write_text(text)
    with (
        sandbox("precomputed_factors", items=tmp_path / "items.csv") as box,
        pytest.raises(ValueError, match=f"items.csv: .*{cause}"),
    ):
        box.fit()
