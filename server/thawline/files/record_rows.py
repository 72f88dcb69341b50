"""One file's rows as what they say about an item or a user."""

import json
import re
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

from thawline.files import columns
from thawline.files.cells.attributes import Attributes, read_boolean
from thawline.files.cells.lists import Lists
from thawline.files.cells.prose import read_description, read_title
from thawline.files.cells.text import MISSING, id_reader, read_text
from thawline.files.cells.times import Times, looks_like_time
from thawline.files.cells.visibility import Visibility
from thawline.files.columns import Role
from thawline.files.options import RecordOptions
from thawline.files.report import BadCell
from thawline.files.tables import Json, TableFile

Fields = dict[str, Any]
"""By the names of roles, and `attributes`. What a row leaves blank is absent."""

_LISTS = (columns.CATEGORIES, columns.TAGS, columns.INTERESTS)
_TIMES = (columns.PUBLISH_TIME, columns.EXPIRE_TIME)
_FILTERED = {columns.CATEGORIES, *_TIMES}
_HANDLE = Role("handle", None, ("handle urlhandle",))
_NO_TIME = ("0001-01-01", "0000-00-00")  # as Go and MySQL write it
_NEXT_URL = re.compile(r", ?(?=https?://)")
_URL_KEYS = ("src", "url", "large", "hi_res", "thumb")
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|```", re.IGNORECASE)
_SAMPLE = 20_000


class RecordRows:
    def __init__(self, table: TableFile, wanted: columns.Wanted, options: RecordOptions) -> None:
        self._table = table
        self._options = options
        self._at = columns.assign(table, wanted)
        self._key, *_ = wanted
        self._read_key = id_reader(table, self._at[self._key], options.float_ids)
        self._user_at = self._user_column_of_log() if self._key is columns.ITEM_KEY else None
        is_catalogue = self._key is columns.ITEM_KEY and self._user_at is None
        by_synonym = {
            r for r, at in self._at.items() if not r.matches([table.columns[at]], wanted[r])
        }
        self._roles = self._confirmed_roles(by_synonym)
        if self._user_at is not None and not wanted[columns.TEXT]:
            self._take_description_as_title()
        self._readers = [
            (role.name, at, self._reader(role, at, role in by_synonym))
            for at, role in self._roles.items()
            if role is not self._key
        ]
        # A filter may name a column such as product_type or created_at, so it is an attribute too.
        taken = {at for at, role in self._roles.items() if role not in by_synonym & _FILTERED}
        free = [at for at, name in enumerate(table.columns) if name and at not in taken]
        self._attributes = Attributes(table, self._attribute_columns(free), options)
        self._visibility = Visibility(table, free if is_catalogue else ())
        self._handle_at = next(iter(_HANDLE.matches(table.columns)), None)
        labels = [at for at, name in enumerate(table.columns) if name in ("Vendor", "Type")]
        self._product_columns = {*self._roles, *self._visibility.columns, *labels} - {
            self._at[self._key]
        }
        self._product: list[str] = []

    def mapping(self) -> dict[str, str]:
        kept = self._attributes.uses("attribute" if self._key is columns.ITEM_KEY else "profile")
        uses = dict.fromkeys(self._visibility.columns, "hidden or shown")
        uses |= {at: role.name for at, role in self._roles.items()}
        both = {at: f"{uses[at]}, and {kept[at]}" for at in uses.keys() & kept.keys()}
        return columns.describe(self._table, kept | uses | both)

    def key(self, row: list[str]) -> str:
        return self._read_key(row[self._at[self._key]])

    def parse(self, row: list[str]) -> tuple[str, Fields]:
        if self._handle_at is not None:
            row = self._with_product_cells(self._handle_at, row)
        key = self.key(row)
        fields: Fields = {}
        if (hidden := self._visibility.is_hidden(row)) is not None:
            fields["hidden"] = hidden
        for name, at, read in self._readers:
            if (value := read(row[at])) not in ("", []):
                is_more = name == "categories" and name in fields
                fields[name] = list(dict.fromkeys(fields[name] + value)) if is_more else value
        if not fields and not self._table.typed and _TOTAL.fullmatch(key):
            raise BadCell("the row looks like a footer", key)
        fields["attributes"] = self._attributes.read(row)
        if self._user_at is not None:
            fields["has user"] = row[self._user_at].strip() not in MISSING
        return key, fields

    def _with_product_cells(self, handle_at: int, row: list[str]) -> list[str]:
        """Shopify describes a product on its first row only, and its variants on those below."""
        if not (self._product and row[handle_at] and row[handle_at] == self._product[handle_at]):
            self._product = row
        return [
            cell or (self._product[at] if at in self._product_columns else cell)
            for at, cell in enumerate(row)
        ]

    def _confirmed_roles(self, by_synonym: set[Role]) -> dict[int, Role]:
        """A synonym is weak evidence: it does not count in a log, or for a time that is none."""
        roles = {}
        for role, at in self._at.items():
            if role not in by_synonym or role is self._key:
                roles[at] = role
            elif self._user_at is not None:
                continue
            elif role is columns.CATEGORIES:  # a feed may place an item in several taxonomies
                names = enumerate(self._table.columns)
                roles |= {index: role for index, name in names if role.matches_loosely([name])}
            elif role not in _TIMES or self._table.mostly(at, looks_like_time):
                roles[at] = role
        return roles

    def _reader(self, role: Role, column: int, by_synonym: bool) -> Callable[[str], Any]:
        table, name, separator = (
            self._table,
            self._table.columns[column],
            self._options.list_separator,
        )
        read: Callable[[str], Any]
        if role in _LISTS:
            if name.endswith(":token_seq"):  # RecBole
                separator = " "
            elif by_synonym and role is columns.CATEGORIES:  # "Food, Beverages & Tobacco > Tea"
                separator = "|"
            return Lists(table, column, separator).read
        if role in _TIMES:
            read = partial(_read_time, Times(table, column, self._options), by_synonym)
        elif role is columns.HIDDEN:
            read = partial(read_boolean, name)
        elif role is columns.EMBEDDING:
            read = partial(_read_vector, name)
        elif role is columns.IMAGE:
            return partial(_read_image, table)
        else:
            return partial(read_description if role is columns.TEXT else read_title, table)
        return lambda cell: "" if cell.strip() in MISSING else read(cell)

    def _attribute_columns(self, free: list[int]) -> list[int]:
        if named := self._options.attribute_col:
            return [columns.find(self._table, name, "--attribute-col") for name in named]
        return free if self._user_at is None else []  # a log's describe the event, or the person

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
        if columns.TITLE not in self._roles.values():
            for at, role in self._roles.items():
                if role is columns.TEXT and columns.plain(self._table.columns[at]) == "description":
                    self._roles[at] = columns.TITLE


def _read_time(times: Times, optional: bool, cell: str) -> int | str:
    if cell.startswith(_NO_TIME):
        return ""
    try:
        return times.read(cell)
    except BadCell:
        if optional:
            return ""
        raise


def _read_image(table: TableFile, cell: str) -> str:
    """The first, where the cell lists several."""
    if not isinstance(cell, Json):
        return _NEXT_URL.split(read_text(table, cell))[0]
    value = json.loads(cell)
    while value and isinstance(value, list | dict):
        if isinstance(value, dict):
            value = [value[key] for key in _URL_KEYS if value.get(key)]
        value = value[0] if value else None
    return value if isinstance(value, str) else ""


def _read_vector(name: str, cell: str) -> list[float]:
    try:
        return [float(number) for number in re.findall(r"[^\s,;|\[\]{}]+", cell)]
    except ValueError:
        raise BadCell(f"{name} is not a list of numbers", cell) from None
