import json

import numpy as np
import pytest

from thawline.domain import clock
from thawline.domain.errors import InvalidInput
from thawline.files import ItemOptions, import_items, import_users

INVOICES = """InvoiceNo,StockCode,Description,Quantity,UnitPrice,CustomerID
1,A,RED MUG,6,2.5,17850.0
2,A,RED MUG ,1,2.5,12000.0
3,A,damaged,-9,0,
4,A,damaged,-1,0,
5,A,damaged,-1,0,
6,A,RED MUGG,1,2.1,12000.0
7,B,,1,1,17850.0
8,B,LAMP,1,1,17850.0
9,C,thrown away,-4,0,
"""


def test_other_columns_become_typed_attributes(store, save):
    text = (
        "id;Name;Genres;Unit Price;In stock;zip;size;country;released\n"
        "1;Mug;Home|Kitchen;1.299,50;yes;01234;38;NA;25/03/2024\n"
        "2;Lamp;;n/a;No;75001;XL;FR;03/04/2024\n"
    )
    import_items(store, save(text))
    mug, lamp = store.items()
    assert (mug.item_id, mug.title, mug.categories) == ("1", "Mug", ("Home", "Kitchen"))
    assert mug.attributes == {
        "unit_price": 1299.5, "in_stock": True, "zip": "01234", "size": 38, "country": "NA",
        "released": "2024-03-25",
    }  # fmt: skip
    assert lamp.attributes == {
        "in_stock": False, "zip": "75001", "size": "XL", "country": "FR", "released": "2024-04-03",
    }  # fmt: skip


def test_json_keeps_its_types(store, save):
    attributes = {"zip": "75001", "inStock": True, "sizes": ["S"], "seller": 2**63, "cost": "9.99"}
    item = {"item_id": 1, "hidden": True, "embedding": [0.5, 1], "attributes": attributes}
    item |= {"categories": ["a,b"], "publish_time": "2024-03-04"}
    import_items(store, save(json.dumps(item), "items.jsonl"))
    (stored,) = store.items()
    assert stored.attributes == attributes | {"seller": str(2**63), "cost": 9.99}
    assert (stored.hidden, stored.categories) == (True, ("a,b",))
    assert stored.publish_time == 1709510400 * clock.SECOND
    assert np.frombuffer(stored.embedding, "<f4").tolist() == [0.5, 1]


def test_a_second_file_changes_only_what_it_holds(store, save):
    import_items(store, save("item_id,title,text,price\n1,Mug,Holds tea,3\n"))
    import_items(store, save("item_id,title,stock\n1,,5\n"))
    import_items(store, save("userId,movieId,tag\n1,1,cosy\n2,1,red\n3,1,red\n"))
    (mug,) = store.items()
    assert (mug.title, mug.text) == ("Mug", "Holds tea")
    assert mug.attributes == {"price": 3, "stock": 5, "tags": ["red", "cosy"]}


def test_users_words_can_become_the_text(store, save):
    path = save("userId,movieId,tag\n1,1,cosy\n2,1,red\n3,1,red\n")
    import_items(store, path, ItemOptions(text_col="tag"))
    assert store.item("1").text == "red\ncosy"


def test_a_catalogue_from_invoices_has_no_notes_and_no_customers(store, save):
    report = import_items(store, save(INVOICES))
    assert [(item.title, dict(item.attributes)) for item in store.items()] == [
        ("RED MUG", {}),
        ("LAMP", {}),
    ]
    assert (report.read, report.accepted, report.duplicates, report.rejected) == (9, 2, 6, 1)
    import_items(store, save(INVOICES), ItemOptions(attribute_col=("UnitPrice",)))
    assert store.item("A").attributes == {"unitprice": 2.5}


def test_a_catalogue_that_names_sellers_is_not_a_log(store, save):
    import_items(store, save("item_id,user_id,description\n1,anna,A mug\n2,,A lamp\n"))
    assert [(item.text, dict(item.attributes)) for item in store.items()] == [
        ("A mug", {"user_id": "anna"}),
        ("A lamp", {}),
    ]


def test_bad_rows_are_rejected_alone(store, save):
    text = f"id,title,embedding\n1,{'x' * 1001},\n1,Mug,1 2\n2,Lamp,1 2 3\n3,Pan,one\nTotal,,\n"
    report = import_items(store, save(text))
    assert [item.title for item in store.items()] == ["Mug"]
    assert {row.line for cause in report.causes.values() for row in cause.examples} == {2, 4, 5, 6}


def test_users(store, save):
    path = save("Customer ID,Age,Interests\n007,34,tech|sport\n")
    assert import_users(store, path).accepted == 1
    assert import_users(store, path).duplicates == 1
    (user,) = store.iter_users()
    assert (user.user_id, user.profile, user.interests) == ("007", {"age": 34}, ("tech", "sport"))


def test_lists_of_paragraphs_paths_and_pictures(store, save):
    item = {"asin": "a", "description": ["One.", "Two."], "categories": [["X", "Y"], ["X", "Z"]]}
    import_items(store, save(json.dumps(item | {"images": [{"thumb": "s.jpg", "large": "l.jpg"}]})))
    import_items(
        store, save("asin,description,categories\nb,\"['One.', 'Two.']\",\"[['X', 'Y', 'Z']]\"")
    )
    assert {(item.text, item.categories) for item in store.items()} == {
        ("One. Two.", ("X", "Y", "Z"))
    }
    assert store.item("a").image_uri == "l.jpg"


def test_text_without_markup_is_left_alone(store, save):
    import_items(store, save("id,text\n1,[1] if a<b and c>d & e\n"))
    assert store.item("1").text == "[1] if a<b and c>d & e"


@pytest.mark.parametrize(
    ("header", "cells", "hidden"),
    [
        ("status", ["Draft", "publish", "Rumored"], [True, False, False]),
        ("is_active", ["0", "1"], [True, False]),
        ("published", ["0", "1999", "2004"], [False, False, False]),
        ("status,hidden", ["draft,no", "active,yes"], [False, True]),
    ],
)
def test_drafts_are_hidden(store, save, header, cells, hidden):
    import_items(store, save(f"id,{header}" + "".join(f"\n{n},{c}" for n, c in enumerate(cells))))
    assert [item.hidden for item in store.items()] == hidden


def test_a_draft_is_shown_once_it_is_published(store, save):
    for status, hidden in ("draft", True), ("active", False):
        import_items(store, save(f"id,status\n1,{status}\n"))
        assert store.item("1").hidden == hidden


def test_prices_are_numbers_and_other_units_are_not(store, save):
    import_items(store, save("id;a;b;c;d;e\n1;15.00 USD;EUR 9,50;R$ 3;ISO 400;100 LED\n"))
    assert store.item("1").attributes == {"a": 15, "b": 9.5, "c": 3, "d": "ISO 400", "e": "100 LED"}


def test_a_full_feed_retires_what_it_lacks_until_that_returns(store, save):
    def hidden_after(rows):
        import_items(store, save("id,title\n" + rows), ItemOptions(retire_missing=True))
        return "".join(item.item_id for item in store.items() if item.hidden)

    import_items(store, save("id,title,hidden\na,A,\nb,B,\nc,C,yes\nd,D,\n"))
    assert hidden_after(f"a,A\nd,{'too long' * 200}\n") == "bc"
    assert hidden_after("") == "bc"
    with pytest.raises(InvalidInput, match=r"line 3.*more cells"):
        hidden_after("a,A\nd,D,D\n")
    assert hidden_after("a,A\nb,\nc,C\nd,D\n") == "c"
    assert (store.item("b").title, store.item("b").attributes) == ("B", {})


def test_embeddings_of_another_length_replace_the_old_only_if_asked(store, save):
    import_items(store, save("id,embedding\na,1 2\nb,3 4\n"))
    path = save("id,embedding\na,1 2 3\n")
    with pytest.raises(InvalidInput, match="--replace-embeddings"):
        import_items(store, path)
    assert [len(item.embedding) // 4 for item in store.items()] == [2, 2]
    import_items(store, path, ItemOptions(replace_embeddings=True))
    assert [len(item.embedding) // 4 for item in store.items()] == [3, 0]
