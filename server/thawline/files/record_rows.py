"""One file's rows as what they say about an item or a user."""

import re
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

from thawline.files import columns
from thawline.files.cells.attributes import Attributes, read_boolean
from thawline.files.cells.lists import Lists
from thawline.files.cells.text import MISSING, id_reader, read_text
from thawline.files.cells.times import Times
from thawline.files.columns import Role
from thawline.files.options import RecordOptions
from thawline.files.report import BadCell
from thawline.files.tables import Table

Fields = dict[str, Any]
"""By the names of roles, and `attributes`. What a row leaves blank is absent."""

_LISTS = (columns.CATEGORIES, columns.TAGS, columns.INTERESTS)
_TIMES = (columns.PUBLISH_TIME, columns.EXPIRE_TIME)
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|```", re.IGNORECASE)
_SAMPLE = 20_000


class RecordRows:
    def __init__(self, table: Table, wanted: columns.Wanted, options: RecordOptions) -> None:
        self._table = table
        self._options = options
        self._at = columns.assign(table, wanted)
        self._key, *_ = wanted
        self._read_key = id_reader(table, self._at[self._key], options.float_ids)
        self._user_at = self._user_column_of_log() if self._key is columns.ITEM_KEY else None
        if self._user_at is not None and not wanted[columns.TEXT]:
            self._take_description_as_title()
        self._readers = {role: self._reader(role) for role in self._at if role is not self._key}
        self._attributes = Attributes(table, self._attribute_columns(), options)

    def mapping(self) -> dict[str, str]:
        uses = self._attributes.uses("attribute" if self._key is columns.ITEM_KEY else "profile")
        uses |= {index: role.name for role, index in self._at.items()}
        return columns.describe(self._table, uses)

    def parse(self, row: list[str]) -> tuple[str, Fields]:
        key = self._read_key(row[self._at[self._key]])
        fields = {
            role.name: value
            for role, read in self._readers.items()
            if (value := read(row[self._at[role]])) not in ("", [])
        }
        if not fields and not self._table.typed and _TOTAL.fullmatch(key):
            raise BadCell("the row looks like a footer", key)
        fields["attributes"] = self._attributes.read(row)
        if self._user_at is not None:
            fields["has user"] = row[self._user_at].strip() not in MISSING
        return key, fields

    def _reader(self, role: Role) -> Callable[[str], Any]:
        table, column = self._table, self._at[role]
        read: Callable[[str], Any]
        if role in _LISTS:
            return Lists(table, column, self._options.list_separator).read
        if role in _TIMES:
            read = Times(table, column, self._options).read
        elif role is columns.HIDDEN:
            read = partial(read_boolean, table.columns[column])
        elif role is columns.EMBEDDING:
            read = partial(_read_vector, table.columns[column])
        else:
            return partial(read_text, table)
        return lambda cell: "" if cell.strip() in MISSING else read(cell)

    def _attribute_columns(self) -> list[int]:
        if named := self._options.attribute_col:
            return [columns.find(self._table, name, "--attribute-col") for name in named]
        if self._user_at is not None:  # a log's other columns describe the event, or the person
            return []
        names = enumerate(self._table.columns)
        return [index for index, name in names if name and index not in self._at.values()]

    def _user_column_of_log(self) -> int | None:
        """A file is a log of events, not a catalogue, if an item comes with different users."""
        item_at = self._at[self._key]
        for user_at in columns.USER.matches(self._table.columns):
            users: dict[str, str] = {}
            for _, row in islice(self._table.rows(), _SAMPLE):
                user = row[user_at].strip()
                if user and users.setdefault(row[item_at], user) != user:
                    return user_at
        return None

    def _take_description_as_title(self) -> None:
        """An invoice line's description is the product's name."""
        if columns.TITLE not in self._at and columns.TEXT in self._at:
            name = columns.plain(self._table.columns[self._at[columns.TEXT]])
            if name == "description":
                self._at[columns.TITLE] = self._at.pop(columns.TEXT)


def _read_vector(name: str, cell: str) -> list[float]:
    try:
        return [float(number) for number in re.findall(r"[^\s,;|\[\]{}]+", cell)]
    except ValueError:
        raise BadCell(f"{name} is not a list of numbers", cell) from None
