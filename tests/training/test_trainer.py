import pytest

from support.logs import fill, walks
from support.stores import open_store, write
from support.trainees import BROKEN, spec
from thawline.domain import clock
from thawline.domain.clock import DAY
from thawline.domain.errors import InvalidInput
from thawline.domain.model import CATALOGUE_PART, CONTENT_PART, INTERESTS_PART
from thawline.domain.records import ItemPatch
from thawline.domain.writes import DeleteEvent, DeleteUser, UpsertItems
from thawline.pipeline import Engine
from thawline.store import ModelStore
from thawline.training import trainer
from thawline.training.check import CHECK_PART

pytestmark = pytest.mark.usefixtures("in_process")


def test_a_version_holds_every_part_and_knows_the_whole_log(site):
    site.configure(fallback=("latest", "online"), online=spec("Online"))
    version = site.train()
    head = site.store.head()
    positions = {name: part.position for name, part in version.parts.items()}
    whole = CONTENT_PART, INTERESTS_PART, CHECK_PART, CATALOGUE_PART, "next", "latest"
    assert positions == dict.fromkeys(whole, head) | {"online": 0}
    assert len(site.state(version, "latest")["items"]) == 1_800
    assert site.models.current() == version
    assert Engine(site.config, site.store.items(), site.models.load(version)).is_trained("next")
    assert version.report["strategies"]["next"]["10+"]["ndcg"]["value"] == 1


@pytest.mark.parametrize("events", [1, 30])
def test_a_tiny_log_goes_live_unchecked(site, tmp_path, events):
    with open_store(f"sqlite:///{tmp_path}/tiny/log.db") as store:
        fill(store, walks(events))
        version = trainer.train(site.config, store, ModelStore(site.config.storage, store))
    assert version.live and version.report["requests"] == 0
    assert not any(fit["error"] for fit in version.report["fits"].values())


def test_no_model_is_published_without_events_and_none_outlives_its_last_user(
    site, tmp_path, monkeypatch
):
    with open_store(f"sqlite:///{tmp_path}/tiny/log.db") as store:
        models = ModelStore(site.config.storage, store)
        with pytest.raises(InvalidInput, match="thawline import events"):
            trainer.train(site.config, store, models)
        assert models.versions() == []
        fill(store, walks(1))
        only = trainer.train(site.config, store, models)
        write(store, DeleteUser(*store.latest_user_ids()))
        monkeypatch.setattr(clock, "now", lambda: only.time + 4 * DAY)
        with pytest.raises(InvalidInput, match="no events"):
            trainer.train(site.config, store, models)
        assert models.versions() == []


def test_a_catalogue_alone_can_be_trained_on(site, tmp_path):
    with open_store(f"sqlite:///{tmp_path}/tiny/log.db") as store:
        write(store, UpsertItems([ItemPatch("lamp", title="Lamp")]))
        version = trainer.train(site.config, store, ModelStore(site.config.storage, store))
    assert version.live and CONTENT_PART in version.parts


def test_the_report_has_the_paired_difference_from_the_live_model(site, in_process):
    site.orders.write_text("nonsense")
    assert "comparison" not in site.train().report
    site.orders.unlink()
    report = site.train().report
    changed, same = (report["comparison"]["strategies"][name] for name in ("next", "latest"))
    gain = changed["difference"]
    assert report["comparison"]["version"] == 1 and changed["ndcg"] == 1
    assert 0.5 < gain["low"] <= gain["value"] == pytest.approx(1 - changed["baseline"])
    assert same["difference"] == {"value": 0, "low": 0, "high": 0}
    assert "next +" in report["reason"] and "latest +0.0" in report["reason"]


def test_one_trainer_at_a_time(site):
    with site.store.lease("training"), pytest.raises(trainer.Busy):
        site.train()
    assert site.models.versions() == []


@pytest.mark.parametrize("new_events", [0, 50, 1_200])
def test_a_bad_model_is_kept_but_not_live_and_a_good_one_passes(site, new_events):
    good = site.train()
    fill(site.store, walks(new_events, first=1_800))
    site.orders.write_text("nonsense")
    bad = site.train()
    assert not bad.live and "next" in bad.report["reason"]
    assert site.models.current() == good and bad in site.models.versions()
    site.orders.unlink()
    assert site.train() == site.models.current()


def test_a_harder_day_is_not_held_against_a_new_model(site):
    site.train()
    rows = walks(1_200, first=1_800)
    fill(site.store, [(f"visitor{n % 600}", *row[1:]) for n, row in enumerate(rows[::-1])])
    version = site.train()
    assert version.report["strategies"]["next"]["all"]["ndcg"]["value"] < 0.5
    assert version.live


def test_a_warm_start_has_seen_no_held_out_event(site):
    assert site.state(site.train())["fits"] == 2
    fill(site.store, walks(50, first=1_800))
    assert site.state(site.train())["fits"] == 2
    fill(site.store, walks(1_000, first=1_850))
    assert site.state(site.train())["fits"] == 4


def test_changed_options_start_afresh_and_go_live(site):
    site.train()
    fill(site.store, walks(1_200, first=1_800))
    site.configure(next=spec("Follower", reach=9))
    version = site.train()
    assert version.live and site.state(version)["fits"] == 2


@pytest.mark.parametrize("order", ["raise", *BROKEN])
def test_a_failed_fit_is_carried_over_with_what_rests_on_it(site, order):
    site.configure("top", top=spec("Recorder", sources=["next"]))
    first = site.train()
    fill(site.store, walks(50, first=1_800))
    site.orders.write_text(order)
    second = site.train()
    assert second.live and second.report["fits"]["next"]["error"]
    assert [second.parts[name] == first.parts[name] for name in ("next", "top", "latest")] == [
        *(True, True, False)
    ]
    assert second.report["fits"]["next"]["carried_from"] == first.number


def test_composites_learn_from_their_own_routes_with_their_sources_fitted(site):
    routes = '[{ name = "a", below = 10, use = "cold" }, { name = "b", use = "mature" }]'
    site.configure(
        "latest",
        extra=f"feed = {{ routes = {routes} }}",
        inner=spec("Recorder", sources=["next"]),
        cold=spec("Recorder", sources=["inner"]),
        mature=spec("Recorder", sources=["next"]),
    )
    version = site.train()
    cold, mature = site.state(version, "cold"), site.state(version, "mature")
    assert set(cold["lengths"]) == {6, 7, 8, 9} and set(mature["lengths"]) == set(range(10, 15))
    assert all(cold["found"]) and all(mature["found"])


def test_training_never_calls_an_llm(site, tmp_path):
    llm = spec("Caller", sources=["next"], calls=str(tmp_path / "calls"))
    site.configure("top", llm=llm, top=spec("Recorder", sources=["llm"]))
    version = site.train()
    assert not (tmp_path / "calls").exists()
    assert {"llm", "top"} <= version.parts.keys()
    assert version.report["strategies"].keys() == {"next", "latest"}


def test_models_forget_an_erased_user(site, monkeypatch):
    first = site.train()
    site.models.pin(first)
    write(site.store, DeleteUser("u3"))
    fill(site.store, walks(1_200, first=1_800))
    second = site.train()
    assert "u3" in site.state(first)["readers"] and "u3" not in site.state(second)["readers"]
    site.orders.write_text("raise")
    monkeypatch.setattr(clock, "now", lambda: second.time + 4 * DAY)
    third = site.train()
    assert site.models.versions() == [second, third] and site.models.current() == third


def test_the_next_model_does_not_know_a_deleted_event(site):
    fill(site.store, [("ann", "i1", clock.now() - DAY)])
    first = site.train()
    (event,) = (each for each in site.store.iter_events() if each.user_id == "ann")
    write(site.store, DeleteEvent("ann", event.event_id))
    second = site.train()
    assert "ann" in site.state(first)["readers"] and "ann" not in site.state(second)["readers"]
    assert site.models.current() == second


def test_a_carried_part_does_not_outlive_the_period(site, monkeypatch):
    first = site.train()
    write(site.store, DeleteUser("u3"))
    site.orders.write_text("raise")
    monkeypatch.setattr(clock, "now", lambda: first.time + 3 * DAY)
    assert "next" in site.train().parts
    monkeypatch.setattr(clock, "now", lambda: first.time + 4 * DAY)
    last = site.train()
    assert site.models.versions() == [last] and "next" not in last.parts


def test_an_old_model_serves_until_its_successor_is_ready_unless_trainings_keep_crashing(
    site, monkeypatch
):
    first = site.train()
    write(site.store, DeleteUser("u3"))
    monkeypatch.setattr(trainer, "read_affordable", lambda *_: 1 / 0)
    for days, kept in ((30, [first]), (31, [first]), (32, [])):
        monkeypatch.setattr(clock, "now", lambda days=days: first.time + days * DAY)
        with pytest.raises(ZeroDivisionError):
            site.train()
        assert site.models.versions() == kept


def test_a_flood_of_impressions_does_not_skip_the_check(site):
    site.train()
    fill(site.store, [(*row, "impression") for row in walks(350, first=1_800)])
    assert site.train().report["requests"]
