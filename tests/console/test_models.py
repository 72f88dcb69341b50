"""The Models page, and the notices about models that every page has."""

import pytest

from support.logs import config_text, fill, walks
from support.pages import PATHS
from support.servers import eventually
from support.trainees import spec
from thawline.training import schedule, trainer

pytestmark = pytest.mark.slow


def test_every_page_says_what_keeps_a_model_from_serving(serve, tmp_path):
    orders = tmp_path / "orders"
    strategies = {"next": spec("Follower", orders=str(orders)), "latest": spec("Latest")}
    site = serve(config_text("next", ["latest"], **strategies))
    service = site.service

    def train(order=""):
        orders.write_text(order)
        return trainer.train(service.config, service.store, service.models)

    def notices(serving):
        eventually(lambda: service.engine.model == serving and len(service.engine.catalogue))
        (same,) = {site.page(path).text("[role=status]") for path in (*PATHS, "/item?id=i1")}
        return same

    def change():
        page = site.page("/models", version=service.models.versions()[-1].number)
        return page.rows("#comparison tr")["next"][-1], page.html.select_one(".interval.bad")

    fill(service.store, walks(1_800))
    assert "not fully trained: default/all (next)" in notices("")
    train()
    assert notices("1") == ""
    schedule.note_start(service.store, 0)
    with service.store.lease(schedule.LEASE):
        assert notices("1") == ""
    assert "A training since 1970-01-01 00:00 UTC did not finish" in notices("1")
    train("nonsense")
    assert "did not finish" not in notices("1")
    assert "version 2, does not serve: its NDCG is below version 1's: next -" in notices("1")
    loss, plotted = change()
    assert loss.startswith("-") and loss.count("%") == 3 and plotted
    service.models.pin(1)
    train()
    assert "Version 1 is pinned, so version 3 does not serve" in notices("1")
    assert change() == ("+0.0% (+0.0% to +0.0%)", None)
    service.models.unpin()
    train("raise")
    assert "next could not train" in (failed := notices("4")) and "told to fail" in failed
