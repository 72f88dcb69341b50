"""Every container gives the same rows, and a file that could be misread stops the import."""

import json
import re
import zipfile

import duckdb
import pytest

from thawline.domain.errors import InvalidInput
from thawline.files import EventOptions, ItemOptions, import_events, import_items

ROWS = [
    ["user_id", "item_id", "rating", "ts"],
    ["007", "é", 4.5, 891000100],
    ["u", 12, 2, 891000200],
]
RECORDS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]
EVENTS = [("007", "é", "rating", 891000100_000000, 4.5), ("u", "12", "rating", 891000200_000000, 2)]


def events(store):
    return [event[1:6] for event in store.iter_events()]


def titles(store):
    return [item.title for item in store.items()]


def delimited(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def archive(path, members):
    with zipfile.ZipFile(path, "w") as file:
        for name, text in members.items():
            file.writestr(name, text)
    return path


def workbook(path, **sheets):
    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return f"<c><v>{value}</v></c>"

    relation = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = '<Relationship Id="{}" Type="' + relation + '/{}" Target="{}"/>'
    listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
    links = "".join(link.format(name, "worksheet", f"worksheets/{name}.xml") for name in sheets)
    main = link.format("main", "officeDocument", "xl/workbook.xml")
    parts = {
        "[Content_Types].xml": "<Types/>",
        "_rels/.rels": f"<Relationships>{main}</Relationships>",
        "xl/workbook.xml": f'<workbook xmlns:r="{relation}"><sheets>{listed}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f"<Relationships>{links}</Relationships>",
    }
    for name, rows in sheets.items():
        cells = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
        parts[f"xl/worksheets/{name}.xml"] = (
            f"<worksheet><sheetData>{cells}</sheetData></worksheet>"
        )
    return archive(path, parts)


@pytest.mark.parametrize("sql", [None, "FROM file"])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        json.dumps({"count": 2, "data": RECORDS}, indent=2),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        delimited(ROWS, "::"),
        delimited(
            [["user_id:token", "item_id:token", "rating:float", "timestamp:float"], *ROWS[1:]]
        ),
        delimited([["User-ID", "ISBN", "Book-Rating", "Time (UTC)"], *ROWS[1:]], ";"),
    ],
)
def test_layouts(store, save, text, sql):
    import_events(store, save(text), EventOptions(sql=sql))
    assert events(store) == EVENTS


def test_a_zip_file(store, tmp_path):
    members = {"data/": "", "data/log.csv": delimited(ROWS), "__MACOSX/data/._log.csv": "\0"}
    import_events(store, archive(tmp_path / "one.zip", members))
    assert events(store) == EVENTS
    path = archive(tmp_path / "two.zip", members | {"README": "Hello"})
    with pytest.raises(InvalidInput, match=r"'data/log\.csv', 'README': name one with --member"):
        import_events(store, path)
    assert import_events(store, path, EventOptions(member="log.csv")).duplicates == 2


def test_a_workbook(store, tmp_path):
    rows = [["Ratings report"], [], *ROWS, ["u", "", 1, 891000300]]
    report = import_events(store, workbook(tmp_path / "one.xlsx", Empty=[], Log=rows))
    assert events(store) == EVENTS
    assert report.causes["item_id is empty"].examples[0].line == 6
    path = workbook(tmp_path / "two.xlsx", May=rows, June=[ROWS[0], [10**17 + 1, "a", 1, 1]])
    with pytest.raises(InvalidInput, match="'May', 'June': name one with --sheet"):
        import_events(store, path)
    with pytest.raises(InvalidInput, match="digits are lost"):
        import_events(store, path, EventOptions(sheet="June"))


@pytest.mark.parametrize("named", [{}, {"user_col": "007", "item_col": "é"}])
@pytest.mark.parametrize("separator", [",", "\t", "::"])
def test_a_file_without_a_header_is_read_with_the_flag_that_is_named(store, save, separator, named):
    path = save(delimited(ROWS[1:], separator))
    with pytest.raises(InvalidInput, match="no header") as refusal:
        import_events(store, path, EventOptions(**named))
    columns = re.search(r"--columns (\S+)", str(refusal.value))[1]
    import_events(store, path, EventOptions(columns=columns))
    assert events(store) == EVENTS


def test_a_word_in_a_row_does_not_make_it_the_header(store, save):
    path = save("1,Atlas,Book\n2,Mug,Kitchen\n")
    with pytest.raises(InvalidInput, match="no header"):
        import_items(store, path)
    import_items(store, path, ItemOptions(columns="id,title,category"))
    assert titles(store) == ["Atlas", "Mug"]


def test_columns_and_separator(store, save):
    options = EventOptions(columns="user,item,stars,time", separator="^")
    report = import_events(store, save(delimited(ROWS, "^")), options)
    assert (events(store), report.rejected) == (EVENTS, 0)
    with pytest.raises(InvalidInput, match="the 4 cells of --columns"):
        import_events(store, save("a^b\n"), options)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize(
    "rows",
    [
        [["a", '"Wide', "x"], ["b", "Stand", "y"], ["c", 'TV 40"', "z"]],
        [["a", "Wide", '"x'], ["b", "Stand", "y"], ["c", "TV", '40"']],
        [["a", '"Wide', "x"], ["b", "Stand", '3"'], ["c", "TV", "z"]],
    ],
)
def test_a_stray_quotation_mark_swallows_no_rows(store, save, rows, separator):
    path = save(delimited([["id", "title", "size"], *rows], separator))
    with pytest.raises(InvalidInput, match=r"line 2: .*--quoting none"):
        import_items(store, path)
    import_items(store, path, ItemOptions(quoting="none"))
    assert titles(store) == [row[1] for row in rows]


@pytest.mark.parametrize(
    ("layout", "text", "quoting"),
    [
        ('id,title,text\n1,Mug,"{}"\n', "Tall\nRed, blue, or green", None),
        ('id,text\n1,"{}"\n', "Sold\nabout 10,000", None),
        ('id,text\n1,"{}"\n', "Sizes\nS,M", "standard"),
        ('id,text\n1,"{}"\n', "C:\\", None),
    ],
)
def test_a_proper_cell_stays_whole(store, save, layout, text, quoting):
    import_items(store, save(layout.format(text)), ItemOptions(quoting=quoting))
    assert store.item("1").text == text


def test_quotation_marks_behind_backslashes(store, save):
    import_items(store, save('"id";"title"\n"1";"A \\"B\\"; c"\n"2";"12\\""\n"3";"d"\n'))
    assert titles(store) == ['A "B"; c', '12"', "d"]


@pytest.mark.parametrize(
    "text",
    [
        '<?xml version="1.0"?>\n<items>\n<item>\n<id>1</id>\n',
        "<products>\n<product>\n<id>1</id>\n",
        '<feed xmlns="x"><entry>\n<id>\n',
    ],
)
def test_xml_is_refused(store, save, text):
    with pytest.raises(InvalidInput, match="is XML"):
        import_items(store, save(text))


@pytest.mark.parametrize(
    "text", ["shop:\n  item:\n    - a\n", '{"code": "a", "title": "Mug", "photos": [{"id": 1}]}']
)
def test_a_stray_name_is_not_taken_for_the_id(store, save, text):
    with pytest.raises(InvalidInput, match="--item-col"):
        import_items(store, save(text))


def test_the_items_of_an_order_keep_apart_under_its_id(store, save):
    order = {"event_id": "o1", "user": "u", "lines": [{"sku": "b"}, {"sku": "a"}]}
    for options in EventOptions(), EventOptions(item_col="lines.sku"):
        import_events(store, save(json.dumps(order)), options)
        assert [event.event_id for event in store.iter_events()] == ["o1:b", "o1:a"]


def test_a_query_leaves_values_exact_and_reports_bad_lines(store, save):
    ids = ["ABCDEF01-0000-4000-8000-000000000000", -(2**63), 2**63 + 1]
    lines = [json.dumps({"u": user, "i": n, "none": None}) for user, n in zip(ids, ids[1:] * 2)]  # noqa: B905
    options = EventOptions(sql="SELECT u AS user, i AS item, none FROM file")
    report = import_events(store, save("\n".join([*lines, "{"])), options)
    assert [event[:2] for event in events(store)] == [
        (ids[0], str(ids[1])),
        (str(ids[1]), str(ids[2])),
        (str(ids[2]), str(ids[1])),
    ]
    assert report.rejected == 1


def test_a_query_over_parquet(store, tmp_path):
    duckdb.sql("SELECT 'u' AS who, ['a', 'b'] AS seen").to_parquet(
        path := f"{tmp_path}/log.parquet"
    )
    import_events(
        store, path, EventOptions(sql="SELECT who AS user, unnest(seen) AS item FROM file")
    )
    assert [event[:2] for event in events(store)] == [("u", "a"), ("u", "b")]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT nope FROM file", "--sql failed.*nope"),
        ("SELEC", "--sql failed"),
        ("DROP TABLE file", "one SELECT"),
        ("FROM file WHERE false", "no rows"),
    ],
)
def test_a_bad_query_says_why(store, save, sql, message):
    with pytest.raises(InvalidInput, match=message):
        import_events(store, save(delimited(ROWS)), EventOptions(sql=sql))
