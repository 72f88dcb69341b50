"""Which column is which."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from thawline.domain.errors import InvalidInput, quoted
from thawline.files.tables import Table


def plain(name: str) -> str:
    """`User ID`, `userId` and `user_id` are one name."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True)
class Role:
    name: str
    flag: str | None
    usual: tuple[str, ...]
    """Groups of plain names, best first. Two columns of one group are too close to call."""
    required: bool = False

    def matches(self, columns: Sequence[str], named: str | None = None) -> list[int]:
        if named in columns:
            return [index for index, column in enumerate(columns) if column == named]
        names = [plain(column) for column in columns]
        for group in self.usual if named is None else (plain(named),):
            if found := [index for index, name in enumerate(names) if name in group.split()]:
                return found
        return []


def _ids(names: str) -> tuple[str, str]:
    return " ".join(f"{name}id" for name in names.split()), names


RATINGS = "rating ratings stars starrating overall"
QUANTITIES = "quantity qty units"
DURATIONS = "dwell dwelltime dwellseconds readtime watchtime"
DATES = "date eventdate invoicedate orderdate purchasedate transactiondate"
_PEOPLE = "customer person visitor member reader reviewer client account shopper buyer"
_THINGS = "product movie article news content book video song track post story game listing"
_USER_NAMES = ("userid", "user uid", *_ids(_PEOPLE), "username")
_ITEM_NAMES = (
    "itemid",
    "iid",
    _ids(_THINGS)[0],
    "sku asin isbn stockcode productcode itemcode",
)

USER = Role("user", "--user-col", _USER_NAMES, required=True)
ITEM = Role("item", "--item-col", (*_ITEM_NAMES, "item", _THINGS), required=True)
TIME = Role(
    "time",
    "--time-col",
    (
        "eventtime eventtimestamp",
        "timestamp ts datetime unixtime unixreviewtime occurredat",
        "time",
        DATES,
        "createdat",
        "day",
    ),
)
DATE = Role("date", "--time-col", (DATES, "day"))
TYPE = Role(
    "type",
    "--type-col",
    ("eventtype", "event eventname action actiontype interactiontype feedbacktype", "type"),
)
VALUE = Role(
    "value",
    "--value-col",
    (f"value eventvalue {RATINGS} {QUANTITIES}", DURATIONS, "amount"),
)
EVENT_ID = Role("event id", "--event-id-col", ("eventid",))
REQUEST_ID = Role("request id", None, ("requestid",))

ITEM_KEY = Role("item", "--item-col", (*_ITEM_NAMES[:3], "id", *ITEM.usual[3:]), required=True)
TITLE = Role(
    "title",
    "--title-col",
    ("title", "name headline itemname itemtitle productname producttitle movietitle booktitle"),
)
TEXT = Role(
    "text", "--text-col", ("text", "description", "body", "content", "summary", "abstract overview")
)
CATEGORIES = Role(
    "categories", "--category-col", ("categories", "category", "genres genre", "section")
)
TAGS = Role("tags", "--tag-col", ("tags tag", "keywords"))
HIDDEN = Role("hidden", None, ("hidden ishidden",))
PUBLISH_TIME = Role(
    "publish time",
    "--publish-time-col",
    ("publishtime", "publishedat publishdate publisheddate publishedtime pubdate"),
)
EXPIRE_TIME = Role(
    "expire time", "--expire-time-col", ("expiretime", "expiresat expiredate expirydate")
)
EMBEDDING = Role("embedding", None, ("embedding",))
IMAGE = Role("image", None, ("imageuri", "imageurl", "image"))

USER_KEY = Role("user", "--user-col", (_USER_NAMES[0], "id", *_USER_NAMES[1:]), required=True)
INTERESTS = Role("interests", "--interests-col", ("interests interest",))

Wanted = Mapping[Role, str | None]
"""The roles to fill, each with the column that the caller named for it, if any."""


def count_known(wanted: Wanted, cells: Sequence[str]) -> int:
    return sum(bool(role.matches(cells, named)) for role, named in wanted.items())


def assign(table: Table, wanted: Wanted) -> dict[Role, int]:
    """The index of each role's column. A named column takes no other role by its name."""
    if not table.columns:
        raise InvalidInput(f"{table.path} has no rows")
    found = {role: find(table, name, role.flag) for role, name in wanted.items() if name}
    for role in [role for role in wanted if role not in found]:
        free = ["" if i in found.values() else name for i, name in enumerate(table.columns)]
        matches = role.matches(free)
        if len(matches) > 1:
            names = " and ".join(quoted(free[index]) for index in matches)
            fix = f"choose with {role.flag}" if role.flag else "rename one"
            raise InvalidInput(f"{table.path}: {names} could each be the {role.name}; {fix}")
        if matches:
            found[role] = matches[0]
        elif role.required:
            raise InvalidInput(
                f"{table.path} has no {role.name} column that is recognised: name it with "
                f"{role.flag}. {_listing(table)}"
            )
    return {role: found[role] for role in wanted if role in found}


def find(table: Table, name: str, flag: str | None) -> int:
    matches = Role(name, flag, ()).matches(table.columns, name)
    if len(matches) != 1:
        count = "more than one" if matches else "no"
        raise InvalidInput(
            f"{flag}: {table.path} has {count} column {quoted(name)}. {_listing(table)}"
        )
    return matches[0]


def describe(table: Table, uses: Mapping[int, str]) -> dict[str, str]:
    return {name: uses.get(index, "ignored") for index, name in enumerate(table.columns) if name}


def _listing(table: Table) -> str:
    return "Its header reads " + ", ".join(map(quoted, table.columns[:20]))
