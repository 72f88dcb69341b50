import random

from support.stores import click, exposure, open_store, record, write
from thawline.domain import clock
from thawline.domain.log import StoredUser
from thawline.domain.records import UserPatch
from thawline.domain.writes import DeleteUser, MergeUsers, RecordEvents, UpsertUsers
from thawline.store import NOTICE_LIFETIME, schema


def user(store, user_id):
    return store.users([user_id], store.head())[user_id]


def enrolments(store):
    with store.database.reading() as session:
        return sorted(row[:3] for row in session.rows(schema.enrolments.select()))


def exposed(store):
    return [each.user_id for each in store.exposures.recent(0, 0, "", 100)[1]]


def test_a_merge_joins_histories_and_profiles_and_late_writes_follow(store):
    patches = [
        UserPatch("anon", {"city": "A", "lang": "en"}, ["x"]),
        UserPatch("ann", {"city": "B"}),
    ]
    before = store.write([RecordEvents([click("1", "anon"), click("2")]), UpsertUsers(patches)])[0]
    merged, _, retry = store.write(
        [MergeUsers("anon", "ann"), RecordEvents([click("3", "anon")]), MergeUsers("anon", "ann")]
    )
    assert (merged.accepted, retry.duplicates) == (1, 1)
    ann = user(store, "anon")
    assert ann == user(store, "ann")
    assert (*ann[:4], len(ann.events)) == ("ann", "ann", {"city": "B", "lang": "en"}, ("x",), 3)
    entries = store.read(before.position, before.position, 100)
    assert (set(entries.changed_users), entries.events[0].user_id) == ({"ann", "anon"}, "ann")
    write(store, UpsertUsers([UserPatch("anon", {"lang": None})]))
    entries = store.read(entries.head, entries.head, 100)
    upserted = StoredUser("ann", "ann", {"city": "B"}, ("x",))
    assert (entries.changed_users, entries.profiles) == ([], [upserted])
    assert store.profiles() == {"ann": upserted}


def test_chains_are_flattened_and_cycles_and_thefts_refused(store):
    store.write([MergeUsers("a", "b"), MergeUsers("b", "c"), MergeUsers("d", "a")])
    head = store.head()
    assert write(store, MergeUsers("a", "b")).duplicates == 1
    for pair in [("c", "a"), ("c", "c"), ("a", "someone else")]:
        assert write(store, MergeUsers(*pair)).rejected
    assert (dict(store.iter_aliases()), store.head()) == ({"a": "c", "b": "c", "d": "c"}, head)


def test_a_merge_keeps_the_variants_of_whoever_was_enrolled(store):
    record(store, click("1"))
    lists = [exposure("phone", experiment="x", variant="B"), exposure("ann")]
    store.exposures.append(lists, "w")
    write(store, MergeUsers("phone", "ann"))
    assert (user(store, "ann").unit, enrolments(store)) == ("phone", [("x", "ann", "B")])
    store.exposures.append([exposure("laptop", experiment=name, variant="A") for name in "xy"], "w")
    write(store, MergeUsers("laptop", "ann"))
    store.exposures.append([exposure("laptop", experiment="x", variant="A")], "w")
    assert user(store, "ann").unit == "phone"
    assert enrolments(store) == [("x", "ann", "B"), ("y", "ann", "A")]
    assert exposed(store) == ["ann"] * 5


def test_a_new_account_takes_over_the_visitors_unit(store):
    store.write([RecordEvents([click("1", "visitor")]), MergeUsers("visitor", "new")])
    write(store, MergeUsers("second visitor", "new"))
    assert user(store, "new").unit == "visitor"


def test_restored_units_reach_workers_and_revive_nobody(store):
    head = store.write([MergeUsers("visitor", "ann"), DeleteUser("gone")])[0].position
    for _ in range(2):
        store.set_units({"ann": "first device", "visitor": "x", "gone": "y"})
    assert store.profiles() == {"ann": StoredUser("ann", "first device")}
    assert store.read(head, head, 9).profiles == [StoredUser("ann", "first device")]


def test_an_erased_user_stays_out_until_they_really_return(store):
    buffered = [exposure(name, experiment="x", variant="A") for name in ("ann", "anon", "bob")]
    history = [
        RecordEvents([click("1"), click("2", "anon"), click("3", "bob")]),
        UpsertUsers([UserPatch("ann", {"age": 30.0})]),
        MergeUsers("anon", "ann"),
    ]
    head = store.write(history)[0].position
    fingerprint = store.fingerprint(head)
    store.exposures.append(buffered, "w")
    erased = write(store, DeleteUser("anon"))
    assert store.last_erasure_position().position == erased.position
    assert set(store.read(head, head, 100).erased_users) == {"ann", "anon"}

    assert [len(outcome.rejected) for outcome in store.write(history)] == [2, 1, 1]
    later = clock.now()
    assert not record(
        store, click("1", time=later), click("2", "anon", time=later), click("9")
    ).accepted
    store.exposures.append(buffered, "w")
    assert user(store, "ann") == StoredUser("ann", "ann")
    assert (exposed(store), enrolments(store)) == (["bob", "bob"], [("x", "bob", "A")])
    assert (list(store.iter_aliases()), store.count_events()) == ([], 1)
    assert store.fingerprint(head) == fingerprint

    assert record(store, click("new", time=later)).accepted == 1
    assert write(store, UpsertUsers([UserPatch("ann", {"age": 31.0})])).accepted == 1
    store.exposures.append([exposure("ann")], "w")
    assert exposed(store)[-1] == "ann"
    store.prune(later + NOTICE_LIFETIME)
    assert not store.read(0, 0, 100).erased_users
    assert record(store, click("1", time=later)).rejected


def test_a_merge_into_an_erased_user_waits_for_their_return(store):
    profile = UpsertUsers([UserPatch("ann", {"age": 30.0})])
    store.write([profile, MergeUsers("phone", "ann"), DeleteUser("ann")])
    record(store, click("1", "visitor"))
    for erased in "ann", "phone":
        ((_, reason),) = write(store, MergeUsers("visitor", erased)).rejected
        assert reason.startswith(f"user_id '{erased}' was erased")
    assert write(store, profile).rejected
    assert user(store, "ann") == StoredUser("ann", "ann")
    record(store, click("2", time=clock.now()))
    assert write(store, MergeUsers("visitor", "ann")).accepted == 1


def test_an_event_from_a_fast_clock_stays_out_whenever_it_arrives(store, monkeypatch):
    erasure = clock.now()

    def accepts(event_id, stamped, arrives):
        monkeypatch.setattr(clock, "now", lambda: erasure + arrives * clock.SECOND)
        return record(store, click(event_id, time=erasure + stamped * clock.SECOND)).accepted

    monkeypatch.setattr(clock, "now", lambda: erasure)
    write(store, DeleteUser("ann"))
    assert not accepts("retried", stamped=600, arrives=1)
    assert not accepts("retried", stamped=600, arrives=600)
    assert not accepts("queued", stamped=600, arrives=3_600)
    assert write(store, UpsertUsers([UserPatch("ann", {"age": 30.0})])).rejected
    assert accepts("live", stamped=2, arrives=1)
    assert accepts("live, and slow", stamped=600, arrives=630)
    assert accepts("beyond any skew", stamped=901, arrives=3_600)


def test_erased_ids_leave_no_trace_in_the_sqlite_files(sqlite_url, tmp_path):
    """Enough rows for pages to be rebalanced, which leaves copies that a delete misses."""
    draw = random.Random(1)
    ids = [f"user-{draw.getrandbits(64):x}" for _ in range(400)]
    with open_store(sqlite_url) as store:
        record(store, *(click(str(n), draw.choice(ids), time=n) for n in range(12_000)))
        store.exposures.append([exposure(draw.choice(ids)) for _ in range(2_000)], "w")
        store.write([DeleteUser(id_) for id_ in ids[:200]])
        store.prune(clock.now() + NOTICE_LIFETIME)
        files = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert [id_ for id_ in ids if id_.encode() in files] == ids[200:]


def test_housekeeping_empties_the_write_ahead_log_that_a_reader_held(sqlite_url):
    with open_store(sqlite_url) as store:
        wal = store.database.path.with_suffix(".db-wal")
        store.prune(clock.now())
        write(store, UpsertUsers([UserPatch("ann", {"address": "1 Private Road"})]))
        store.prune(clock.now())
        with store.database.snapshot() as backup:
            backup.rows(schema.users.select())
            write(store, DeleteUser("ann"))
        assert b"Private Road" in wal.read_bytes()
        store.prune(clock.now())
        assert b"Private Road" not in wal.read_bytes() + store.database.path.read_bytes()


def test_an_erased_profile_leaves_the_write_ahead_log_at_once(sqlite_url, tmp_path):
    with open_store(sqlite_url) as store:
        write(store, UpsertUsers([UserPatch("ann", {"address": "1 Private Road"})]))
        write(store, DeleteUser("ann"))
        files = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"Private Road" not in files


def test_an_event_a_visitor_and_an_item_may_share_an_id(store):
    store.write([RecordEvents([click("x", "x", "x")]), MergeUsers("x", "ann")])
    assert record(store, click("x", "x", "x")).duplicates == 1
    assert record(store, click("x", "x", "x"), click("y", "x", "x")).accepted == 1
    assert [event[:3] for event in store.iter_events()] == [("x", "ann", "x"), ("y", "ann", "x")]
    assert len(store.items()) == 1
