"""Item tables, for tests of what reads them."""

from thawline.state.item_table import ItemTable


def table_of(items):
    table = ItemTable()
    table.put(items)
    return table
