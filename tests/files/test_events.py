import gzip
import json

import duckdb
import pytest

from thawline.domain import clock
from thawline.domain.errors import InvalidInput
from thawline.domain.records import Event
from thawline.domain.writes import DeleteUser, RecordEvents
from thawline.files import EventOptions, import_events

LOG = "user_id,item_id,rating,timestamp\n007,a,4.1,1700000000\n7,b,5,1700000060\n"


def counts(report):
    assert report.read == report.accepted + report.duplicates + report.rejected
    return report.accepted, report.duplicates, report.rejected


def stored(store, *fields):
    return [tuple(getattr(event, name) for name in fields) for event in store.iter_events()]


def test_usual_columns_are_recognised_and_ids_stay_text(store, save):
    big = "-8845298781299428018"
    import_events(store, save(f"personId,contentId,eventType,timestamp\n007,{big},VIEW,1465413032"))
    assert stored(store, "user_id", "item_id", "type", "time") == [
        ("007", big, "view", 1465413032 * clock.SECOND)
    ]


def test_the_derived_id_is_the_one_that_earlier_imports_stored(store, save):
    import_events(store, save("userId,movieId,rating,timestamp\n429,22,4.0,828124615"))
    assert stored(store, "event_id") == [("02F12CC981BFC0f1fbfe4f3098e1f3a51e-1",)]


ORDERS = """CustomerID,StockCode,Quantity,UnitPrice,InvoiceDate
ann,lamp,2,19.50,2024-03-01
ann,lamp,-1,$19.50,2024-03-02
ann,gift,3,,2024-03-03
ann,rug,1,ask us,2024-03-04
"""


def test_a_purchase_is_worth_what_was_paid_as_it_is_from_segment(store, save):
    import_events(store, save(ORDERS))
    paid = [("purchase", 39), ("return", 19.5), ("purchase", None), ("purchase", None)]
    assert stored(store, "type", "value") == paid


def test_a_price_changes_no_id_and_no_other_value(store, save):
    import_events(store, save(ORDERS), EventOptions(value_col="Quantity"))
    assert counts(import_events(store, save(ORDERS))) == (0, 4, 0)
    import_events(store, save("user,item,event,price\nbo,a,view,5\nbo,a,buy,5\n"))
    import_events(store, save("user,item,order_id,amount,price\ncy,a,1,10,5\n"))
    assert [value for (value,) in stored(store, "value")] == [2, 1, 3, 1, None, 5, 10]


def test_every_format_and_spelling_gives_the_same_events(store, save, tmp_path):
    assert counts(import_events(store, save(LOG))) == (2, 0, 0)
    zipped = tmp_path / "log.CSV.GZ"
    zipped.write_bytes(gzip.compress(LOG.encode()))
    lines = [
        {"user": {"id": "007"}, "item": "a", "stars": 4.1, "ts": 1700000000000},
        {"user": {"id": 7}, "item": "b", "stars": 5, "ts": 1700000060000},
    ]
    parquet = tmp_path / "log [1].parquet"
    duckdb.connect().sql(
        "FROM (VALUES ('007', 'a', 4.1::FLOAT, to_timestamp(1700000000)), "
        "('7', 'b', 5, to_timestamp(1700000060))) t(user_id, item_id, rating, event_time)"
    ).to_parquet(str(parquet))
    zipped_parquet = tmp_path / "log.parquet.gz"
    zipped_parquet.write_bytes(gzip.compress(parquet.read_bytes()))
    copies = [
        zipped,
        parquet,
        zipped_parquet,
        save("\n".join(map(json.dumps, lines)), "log.jsonl"),
        save(
            "Time\tRating\tItem ID\tUser ID\n2023-11-14T23:14:20+01:00\t5.0\tb\t7\n"
            "14 Nov 2023 22:13:20\t4,10\ta\t007\n"
        ),
    ]
    assert counts(import_events(store, copies)) == (0, 10, 0)


def test_a_row_twice_in_one_file_counts_twice_and_an_overlap_does_not(store, save):
    header, first, second = LOG.splitlines(keepends=True)
    assert counts(import_events(store, save(header + first + first))) == (2, 0, 0)
    assert counts(import_events(store, save(header + first + second + first))) == (1, 2, 0)
    assert counts(import_events(store, save(header + first * 3))) == (1, 2, 0)


def test_a_file_without_times_keeps_its_order_and_imports_once(store, save):
    path = save("user,item\nu,c\nu,a\nu,c\nu,b\n")
    before = clock.now()
    import_events(store, path)
    items, times = zip(*stored(store, "item_id", "time"), strict=True)
    assert items == ("c", "a", "c", "b")
    assert list(times) == list(range(times[0], times[0] + 4))
    assert before <= times[-1] <= clock.now()
    assert counts(import_events(store, path)) == (0, 4, 0)


def test_ties_keep_the_order_of_rows_and_files(store, save):
    paths = [save("user,item,ts\nu,z,9\nu,c,5\nu,a,5\n"), save("user,item,ts\nu,b,5\n")]
    import_events(store, paths)
    assert stored(store, "item_id") == [("c",), ("a",), ("b",), ("z",)]


@pytest.mark.parametrize("text", [LOG, "user,item\n007,a\n7,b\n"])
def test_a_reimport_does_not_bring_back_an_erased_user(store, save, text):
    import_events(store, save(text))
    store.write([DeleteUser("007")])
    assert counts(import_events(store, save(text))) == (0, 1, 1)
    assert stored(store, "user_id") == [("7",)]


@pytest.mark.parametrize(
    ("column", "options", "expected"),
    [
        ("Quantity", {}, [("purchase", 6), ("return", 2)]),
        ("rating", {}, [("rating", 6), ("rating", -2)]),
        ("rating", {"no_values": True}, [("click", None), ("click", None)]),
        ("n", {"value_col": "n", "type": "Purchase"}, [("purchase", 6), ("return", 2)]),
        ("n", {"value_col": "n"}, [("click", 6), ("click", -2)]),
        ("n", {}, [("click", None), ("click", None)]),
    ],
)
def test_the_value_column_implies_the_type(store, save, column, options, expected):
    import_events(store, save(f"user,item,{column}\nu,a,6\nu,b,-2\n"), EventOptions(**options))
    assert stored(store, "type", "value") == expected


def test_context_comes_only_from_named_columns(store, save):
    path = save("user,item,ip,Device\nu,a,10.0.0.1,phone\nu,b,10.0.0.1,\n")
    import_events(store, path, EventOptions(context_col=("device",)))
    assert stored(store, "context") == [({"device": "phone"},), ({},)]


def test_the_cutover_leaves_out_what_live_events_bring(store, save):
    path = save("id,user,item,ts\ne1,u,a,2024-03-04 11:59\ne2,u,b,2024-03-04 12:00\n")
    options = EventOptions(event_id_col="id", until="2024-03-04T12:00")
    assert counts(import_events(store, path, options)) == (1, 0, 1)
    assert stored(store, "event_id") == [("e1",)]


def test_an_event_id_that_is_not_unique_stops_the_import(store, save):
    path = save("event_id,user,item\n" + "".join(f"invoice1,u,{n}\n" for n in range(5)))
    with pytest.raises(InvalidInput, match="--event-id-col"):
        import_events(store, path)
    assert counts(import_events(store, path, EventOptions(event_id_col=""))) == (5, 0, 0)


def test_rejections_name_the_line_of_the_file(store, save):
    rows = [
        "Ratings report",
        "",
        "user,item,rating,ts",
        'u,"two\nlines",4,1700000000',
        "",
        ",a,4,1700000000",
        "NULL,a,4,1700000000",
        "u,a,NaN,1700000000",
        "u,a,4,1700000000000",
        "u,a,4,9000000000",
        "u,a\0,4,1700000000",
        "u,a,4",
        "u,a,b,4,1700000000",
        "\ufeffuser,item,rating,ts",
        "u,a,4,0",
        "u,a,4,1700000001",
    ]
    report = import_events(store, save("\n".join(rows)))
    assert counts(report) == (2, 0, 10)
    causes = {row.line: row.cause for cause in report.causes.values() for row in cause.examples}
    expected = ["empty", "empty", "finite", "milliseconds", "future", "NUL", "fewer", "more"]
    for line, word in enumerate([*expected, "header", "past"], 7):
        assert word in causes[line]


def test_a_bad_json_line_is_rejected_alone(store, save):
    lines = ['{"user": "u", "item": "a"}', "{", '{"user": "\\ud800", "item": "a"}', "[1]"]
    lines += ['{"user": ["u"], "item": "a"}', '{"user": "NULL", "item": 1, "type": "Like"}']
    report = import_events(store, save("\n".join(lines), "log.jsonl"))
    assert counts(report) == (1, 0, 5)  # the first has no type, since a later row brings the field
    assert stored(store, "user_id", "item_id", "type") == [("NULL", "1", "like")]


def test_float_ids_stop_the_import_until_a_flag_chooses(store, save):
    path = save("user,item\n12,a\n17850.0,a\n1.23457E+18,a\n")
    with pytest.raises(InvalidInput, match=r"line 3: .*17850\.0.*--float-ids integer"):
        import_events(store, [save(LOG), path])
    assert not stored(store)
    assert counts(import_events(store, path, EventOptions(float_ids="integer"))) == (2, 0, 1)
    import_events(store, path, EventOptions(float_ids="keep"))
    assert stored(store, "user_id") == [("12",), ("17850",), ("17850.0",), ("1.23457E+18",)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("who,what\nu,a\n", "--user-col.*'who', 'what'"),
        ("customer_id,visitor_id,item\nu,v,a\n", "could each be the user"),
        ("user,item,when\nu,a,2024-03-04\n", "'when' may be the time"),
        ("user,item,viewed_at\nu,a,5\n", "'viewed_at' may be the time"),
        ('user,item\nu,"a\nu,b\n', "line 2: a quotation mark"),
        ('[{"user": "u"}', "not valid JSON"),
        ("PK\x03\x04", "cannot read"),
        ("user,item,when:float\nu,a,891000100\n", "may be the time"),
        ("user,item,Date of visit\nu,a,spring\n", "may be the time"),
        ("PAR1 cut short", "cannot read"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(store, save, text, message):
    with pytest.raises(InvalidInput, match=message):
        import_events(store, save(text))


def test_a_download_cut_short_stores_nothing(store, tmp_path):
    path = tmp_path / "log.csv.gz"
    rows = "user,item\n" + "".join(f"u,{n}\n" for n in range(30_000))
    path.write_bytes(gzip.compress(rows.encode())[:-200])
    with pytest.raises(InvalidInput, match="cannot read"):
        import_events(store, path)
    assert not stored(store)


@pytest.mark.parametrize(
    ("text", "options", "id_from_0_1_0"),
    [
        ("user,item,Book-Rating\nu,a,4\n", {"value_col": "Book-Rating"}, "ced1835492a17d3fee12-1"),
        ("user,item,rating:float,timestamp:float\nu,a,4,891000100\n", {}, "f97dc883fb09c7517853-1"),
        (
            "user,item,Lineitem quantity,Created at\nu,a,4,2024-05-01\n",
            {},
            "0617592AED8000f97dc883fb09c7517853-1",
        ),
    ],
)
def test_a_row_once_taken_for_a_click_is_not_added_again(store, save, text, options, id_from_0_1_0):
    store.write([RecordEvents([Event(id_from_0_1_0, "u", "a", "click", clock.now())])])
    path = save(text + text.splitlines()[1].replace("u,a", "u,b"))
    assert counts(import_events(store, path, EventOptions(**options))) == (1, 1, 0)
    assert counts(import_events(store, path, EventOptions(**options))) == (0, 2, 0)
    assert stored(store, "item_id", "value") == [("a", None), ("b", 4)]


def test_only_the_cancelled_line_of_an_order_is_left_out(store, save):
    rows = "1,u,a,2,shipped\n1,u,b,1,Cancelled\n2,u,a,-1,refunded\n"
    import_events(store, save("order_id,user,item,qty,status\n" + rows))
    assert stored(store, "item_id", "type", "value") == [("a", "purchase", 2), ("a", "return", 1)]


@pytest.mark.parametrize("column", ["order_id", "InvoiceNo", "Order Number", "transactionId"])
def test_lines_with_order_ids_are_purchases_of_those_orders(store, save, column):
    import_events(store, save(f"{column},user,item\n07,u,a\nB,u,a\n07,u,b\n"))
    assert stored(store, "type", "order_id") == [("purchase", o) for o in ("07", "B", "07")]
    assert store.event_columns().orders.tolist() == [1, 2, 1]
    assert [event.order_id for event in store.read(0, 0, 99).events] == ["07", "B", "07"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [("click", ""), ("click", "9")]),
        ({"order_col": ""}, [("click", ""), ("click", "")]),
        ({"order_col": "ref"}, [("purchase", "x"), ("purchase", "y")]),
    ],
)
def test_visits_of_which_some_name_an_order_stay_clicks(store, save, options, expected):
    path = save("user,item,order_id,ref\nu,a,NULL,x\nu,b,9,y\n")
    import_events(store, path, EventOptions(**options))
    assert stored(store, "type", "order_id") == expected
