"""A model that cannot serve is never published or scored, whichever command fitted it."""

import os
import re

import pytest

from support.logs import fill, walks
from support.stores import open_store
from support.trainees import BROKEN, spec
from thawline.cli.evaluate import evaluate
from thawline.cli.train import train
from thawline.cli.tune import tune
from thawline.domain.errors import ThawlineError
from thawline.domain.records import ItemPatch
from thawline.domain.writes import UpsertItems
from thawline.evaluation.replay import alone
from thawline.evaluation.splits import Protocol
from thawline.store import ModelStore
from thawline.training import trainer, trial
from thawline.training.reading import read_log


@pytest.mark.parametrize("command", [train, evaluate, tune])
@pytest.mark.parametrize("order", BROKEN)
def test_every_command_fails_with_the_cause(site, in_process, monkeypatch, command, order):
    monkeypatch.setattr(os, "nice", lambda _: 0)
    site.orders.write_text(order)
    with pytest.raises(ThawlineError, match=f"^next failed: .*{BROKEN[order]}"):
        command()
    assert not any("next" in version.parts for version in site.models.versions())


@pytest.mark.parametrize("order", BROKEN)
def test_on_a_log_too_small_to_check_the_last_good_part_serves(site, in_process, tmp_path, order):
    with open_store(f"sqlite:///{tmp_path}/tiny/log.db") as store:
        models = ModelStore(site.config.storage, store)
        fill(store, walks(100))
        good = trainer.train(site.config, store, models)
        site.orders.write_text(order)
        report = trainer.train(site.config, store, models).report
        assert report["requests"] == 0 and re.search(BROKEN[order], report["fits"]["next"]["error"])
        assert report["fits"]["next"]["carried_from"] == good.number
        assert models.load(models.current())["next"].state["order"] == ""


@pytest.mark.parametrize("events", [0, 1, 10])
def test_built_ins_with_nothing_to_give_yet_are_not_broken(site, in_process, tmp_path, events):
    others = {name: f"plugin = {name!r}" for name in ("user_cf", "ftrl")}
    site.configure("bandit", list(others), **others)
    with open_store(f"sqlite:///{tmp_path}/tiny/log.db") as store:
        store.write([UpsertItems([ItemPatch("i0", title="A catalogue is enough to train on")])])
        fill(store, walks(events))
        version = trainer.train(site.config, store, ModelStore(site.config.storage, store))
    assert not any(fit["error"] for fit in version.report["fits"].values())


def test_a_broken_source_is_not_hidden_by_the_strategy_above_it(site, in_process):
    site.configure("top", top=spec("Recorder", sources=["latest", "next"]))
    site.orders.write_text("nan")
    with pytest.raises(ThawlineError, match=r"^next failed: .*NaN"):
        evaluate(strategy=("top",))


def test_a_crash_while_loading_is_laid_at_one_plugin(site):
    site.orders.write_text("crash on load")
    fits = site.train().report["fits"]
    assert [name for name, fit in fits.items() if fit["error"]] == ["next"]
    assert "SIGKILL" in fits["next"]["error"]


def scored(site, order):
    site.orders.write_text(order)
    whole, log = site.config.placements["default"], read_log(site.store, site.config.events)
    placements = {"next": alone(whole, "next"), "whole": whole}
    return trial.run(site.config, log, Protocol(), placements).lists


def test_a_request_that_failed_is_a_miss(site, in_process):
    lists = scored(site, "flaky")
    failed = lists.lengths == 7
    assert lists.failures == {"next": failed.sum()} and failed.any()
    assert (lists.shown["next"][failed] == -1).all() and (lists.ndcg("next")[~failed] == 1).all()


def test_a_silent_strategy_scores_nothing_while_its_placement_falls_back(site, in_process):
    lists = scored(site, "silent")
    assert (lists.shown["next"] == -1).all() and (lists.shown["whole"] >= 0).all()
