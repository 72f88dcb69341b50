import subprocess

import pytest

from support.llm_server import candidates, failure, noting
from support.servers import eventually, ids, thawline
from support.sites import Site
from support.stores import write
from thawline.client import Item
from thawline.domain.records import ItemPatch
from thawline.domain.writes import UpsertItems
from thawline.runtime.child import THAWLINE, environment

pytestmark = pytest.mark.slow


def table(llm, more=""):
    return f'[llm]\nmodel = "m"\nbase_url = "{llm.url}"\n{more}\n'


def test_enrich_states_its_cost_and_resumes_after_a_kill(store, llm, tmp_path):
    write(store, UpsertItems([ItemPatch(str(n), f"Film {n}") for n in range(100)]))
    assert "no [llm] table" in thawline(tmp_path, "enrich").stderr
    (tmp_path / "thawline.toml").write_text(table(llm, "concurrency = 1"))
    assert (
        "100 items to read: 4 calls and about" in thawline(tmp_path, "enrich", "--dry-run").stdout
    )
    assert not llm.bodies

    def stall_after_two(body):
        if len(llm.bodies) == 2:
            llm.gate.clear()
        return noting()(body)

    llm.script = stall_after_two
    with subprocess.Popen([*THAWLINE, "enrich"], cwd=tmp_path, env=environment(None)) as process:
        eventually(lambda: len(llm.bodies) == 3)
        process.kill()
    llm.gate.set()
    printed = thawline(tmp_path, "enrich").stdout
    assert "Read 25 of 50" in printed and "Wrote notes on 50 items." in printed
    assert len(llm.bodies) == 5
    assert all(item.notes for item in store.items())

    write(store, UpsertItems([ItemPatch("new", "New")]))
    llm.script = lambda _: failure(401, "wrong key")
    failed = thawline(tmp_path, "enrich")
    assert failed.returncode
    assert "1 items are left, since the LLM answered HTTP 401" in failed.stderr


def test_the_table_alone_turns_it_on_for_every_worker(llm, tmp_path):
    outage = [failure(503)]
    answer = noting(lambda line, _: 9 if "Film 7" in line else 2)
    llm.script = lambda body: outage.pop() if outage else answer(body)
    with Site(tmp_path, config="", workers=2) as site:
        site.client.upsert_items([Item(item_id="7", title="Film 7")])
        assert not llm.bodies
        site.configure(table(llm))
        eventually(lambda: site.logged("the LLM wrote notes"))
        site.client.upsert_items(Item(item_id=str(n), title=f"Film {n}") for n in range(40))
        eventually(lambda: len(site.logged("the LLM wrote notes")) == 2)
        for client in site.each_worker().values():
            eventually(lambda: ids(client.recommend(count=1)) == ["7"])  # noqa: B023
    assert sorted(len(candidates(body)) for body in llm.bodies) == [1, 1, 14, 25]
