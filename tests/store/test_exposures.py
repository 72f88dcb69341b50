from support.stores import exposure, open_store, write
from thawline.domain import clock
from thawline.domain.writes import DeleteUser
from thawline.store import schema


def test_a_worker_follows_the_others_exposures(store):
    theirs = [exposure(time=time, degraded=True) for time in (5, 20, 30, 40)]
    store.exposures.append(theirs, "other")
    store.exposures.append([exposure()], "me")
    last, found = store.exposures.recent(0, 10, "me", 2)
    assert found == theirs[1:3]
    assert store.exposures.recent(last, 10, "me", 2) == (5, theirs[3:])
    write(store, DeleteUser("ann"))
    new = exposure("bob")
    store.exposures.append([new], "other")
    assert store.exposures.recent(5, 10, "me", 2) == (6, [new])


def test_exposures_are_capped_and_expire_but_the_first_enrolment_stays(database_url):
    with open_store(database_url, max_exposures=3, exposure_retention="1d") as store:
        for day in range(1, 6):
            shown = exposure(
                time=day * clock.DAY, experiment="x", variant=f"v{day}", interactions=day
            )
            store.exposures.append([shown], "w")
        assert len(store.exposures.latest(10)) == 3
        store.prune(6 * clock.DAY)
        assert store.exposures.recent(0, 0, "", 9)[1] == [shown]
        with store.database.reading() as session:
            assert session.rows(schema.enrolments.select()) == [("x", "ann", "v1", clock.DAY, 1)]


def test_a_new_log_does_not_inherit_the_old_ones_exposures(sqlite_url):
    with open_store(sqlite_url) as store:
        store.exposures.append([exposure()], "w")
    store.database.path.unlink()
    with open_store(sqlite_url) as store:
        assert not store.exposures.latest(1)
