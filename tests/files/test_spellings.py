"""Files as people save them give the clean file's result, or name the flag that decides."""

from datetime import datetime

import pytest

from thawline.domain import clock
from thawline.domain.errors import InvalidInput
from thawline.files import Watcher, columns
from thawline.files.cells.lists import Lists
from thawline.files.cells.numbers import Numbers
from thawline.files.cells.times import Times
from thawline.files.event_rows import EventRows
from thawline.files.job import Job
from thawline.files.options import EventOptions, FileOptions
from thawline.files.report import Ambiguous, BadCell

CLEAN = "user_id,item_id,title\n007,a,Café\nu2,b,Tea\n"


def table_of(path, encoding="utf-8-sig"):
    return Job(None, path, Watcher()).tables(
        FileOptions(encoding=encoding), {columns.USER: None, columns.ITEM: None}
    )[0]


def cells_of(table):
    return [[cell.strip() for cell in row] for _, row in table.rows()]


def column_of(save, cells, separator=","):
    rows = "".join(f'u{separator}"{cell}"\n' for cell in cells)
    return table_of(save(f"user{separator}x\n{rows}"))


def micros(text):
    return clock.from_datetime(datetime.fromisoformat(text + "Z"))


@pytest.mark.parametrize(
    "text",
    [
        *(CLEAN.replace(",", mark) for mark in (";", "\t", "|", ", ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", ",\n", "\n\n", "\n,,\n", "\n  \n")),
        "\ufeff" + CLEAN,
        CLEAN.strip(),
        CLEAN.replace("é\n", "é,\n").replace("Tea", "Tea,"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Sales, by user, by item, 2024\nUser,Anna\n\n" + CLEAN,
        '"User ID ","ITEM-ID","Title"\n"007","a","Café"\n"u2","b","Tea"\n',
    ],
)
def test_layouts(save, text):
    assert cells_of(table_of(save(text))) == [["007", "a", "Café"], ["u2", "b", "Tea"]]


def test_tsv_without_quoting_keeps_its_quotation_marks(save):
    table = table_of(save('user\titem\nu\t"Weird Al" Yankovic\nu\t12" ruler\n'))
    assert cells_of(table) == [["u", '"Weird Al" Yankovic'], ["u", '12" ruler']]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "gb18030"])
def test_another_encoding_needs_its_flag(save, encoding):
    path = save(CLEAN, encoding=encoding)
    with pytest.raises(InvalidInput, match="--encoding"):
        cells_of(table_of(path))
    assert cells_of(table_of(path, encoding))[0] == ["007", "a", "Café"]


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["2024-03-04T15:30:00Z"], {}),
        (["2024-03-04 16:30:00+01:00"], {}),
        (["2024-03-04 15:30:00 UTC"], {}),
        (["2024-03-04 10:30"], {"timezone": "America/New_York"}),
        (["2024/3/4 15:30"], {}),
        (["2024年3月4日 15:30"], {}),
        (["Mon, 04 Mar 2024 15:30:00 GMT"], {}),
        (["March 4th, 2024 at 3:30 PM"], {}),
        (["04-Mar-24 15:30"], {}),
        (["04.03.2024 15:30"], {}),
        (["04/03/2024 15:30", "25/03/2024 00:00"], {}),
        (["3/4/24 3:30 pm", "3/25/24 1:00 am"], {}),
        (["03/04/2024 15:30"], {"date_order": "mdy"}),
        (["20240304153000"], {}),
        (["1709566200.0"], {}),
        (["1709566200000"], {}),
        (["1709566200000000"], {}),
        (["1709566200000000000"], {}),
        (["45355.64583333"], {"time_unit": "spreadsheet"}),
    ],
)
def test_times(save, cells, options):
    times = Times(column_of(save, cells), 1, FileOptions(**options))
    assert times.read(cells[0]) == micros("2024-03-04T15:30")


@pytest.mark.parametrize(
    ("cells", "flag"),
    [
        (["03/04/2024"], "--date-order"),
        (["03/04/2024", "25/03/2024", "03/25/2024"], "--date-order"),
        (["45355"], "--time-unit"),
    ],
)
def test_ambiguous_times(save, cells, flag):
    with pytest.raises(Ambiguous, match=flag):
        Times(column_of(save, cells), 1, FileOptions()).read(cells[0])


@pytest.mark.parametrize(
    "cell", ["1.70957E+12", "2024-02-30", "15:30", "March", "2024-03-04 15:30 PST", "9e99", "-1"]
)
def test_what_is_not_a_time_is_rejected(save, cell):
    table = column_of(save, [cell, "1709566200000", "1709566200000"])
    with pytest.raises(BadCell):
        Times(table, 1, FileOptions()).read(cell)


@pytest.mark.parametrize(
    "text",
    [
        "user,item,Date,Time\nu,a,2024-03-04,3:30 PM",
        "user,item,OrderTime,OrderDate\nu,a,15:30,2024-03-04",
        "user,item,date,time\nu,a,2024-03-04,1709566200",
    ],
)
def test_a_date_beside_a_time(save, text):
    table = table_of(save(text))
    parsed = EventRows(table, EventOptions()).parser(0, spill=id)(*next(table.rows()))
    assert micros("2024-03-04T15:30") in parsed


@pytest.mark.parametrize(
    ("cells", "value"),
    [
        (["1,234.5"], 1234.5),
        (["1.234,5"], 1234.5),
        (["1\xa0234,5 €"], 1234.5),
        (["$1,234.50"], 1234.5),
        (["1'234.5"], 1234.5),
        (["1,23,456"], 123456),
        (["(3)"], -3),
        (["3-"], -3),
        (["−3"], -3),
        (["１２"], 12),
        (["1.5e3"], 1500),
        (["0,125"], 0.125),
        (["1.234"], 1.234),
        (["1.234", "0,5"], 1234),
        (["1,234", "0,5"], 1.234),
        (["1,234", "0.5"], 1234),
    ],
)
def test_numbers(save, cells, value):
    assert Numbers(column_of(save, cells), 1, None).read(cells[0]) == value


@pytest.mark.parametrize(("cell", "separator"), [("1,234", ","), ("1.234", ";")])
def test_ambiguous_numbers(save, cell, separator):
    table = column_of(save, [cell, "7"], separator)
    with pytest.raises(Ambiguous, match="--decimal"):
        Numbers(table, 1, None).read(cell)
    assert {Numbers(table, 1, mark).read(cell) for mark in ("point", "comma")} == {1234, 1.234}


@pytest.mark.parametrize(
    ("cells", "entries"),
    [
        (["Hair|Creams, Gels"], ["Hair", "Creams, Gels"]),
        (["Creams, Gels", "a|b"], ["Creams, Gels"]),
        (["a; b; a"], ["a", "b"]),
        (["Comedy, Drama", "Drama"], ["Comedy", "Drama"]),
        (['[""a"", ""b|c""]'], ["a", "b|c"]),
        (["['a', 'b']"], ["a", "b"]),
    ],
)
def test_lists(save, cells, entries):
    table = column_of(save, cells)
    assert Lists(table, 1, None).read(next(table.cells(1))) == entries


def test_an_ambiguous_list(save):
    table = column_of(save, ["Health, Beauty", "Toys"])
    with pytest.raises(Ambiguous, match="--list-separator"):
        Lists(table, 1, None).read("Health, Beauty")
    assert Lists(table, 1, "").read("Health, Beauty") == ["Health, Beauty"]
    assert Lists(table, 1, ",").read("Health, Beauty") == ["Health", "Beauty"]
