"""Which column is which."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from thawline.domain import limits
from thawline.domain.errors import InvalidInput, quoted
from thawline.files.cells.times import looks_like_time
from thawline.files.tables import TableFile

# A unit or a format in brackets, RecBole's types, and the prefixes of feeds and tracking APIs.
_DECORATION = re.compile(
    r"\(.*\)|\[.*\]|:(token|float)(_seq)?$|^g:|^(properties\.)?((line_)?items\.|products\.)?"
)


def plain(name: str) -> str:
    """`User ID`, `userId` and `user_id` are one name."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _undecorated(name: str) -> str:
    return plain(_DECORATION.sub("", name))


@dataclass(frozen=True)
class Role:
    name: str
    flag: str | None
    usual: tuple[str, ...]
    """Groups of plain names, best first. Two columns of one group are too close to call."""
    synonyms: str = ""
    """Other systems' names, best first. They count only where no column has a usual name."""
    required: bool = False

    def matches(self, columns: Sequence[str], named: str | None = None) -> list[int]:
        if named in columns:
            return [index for index, column in enumerate(columns) if column == named]
        return _first_match(map(plain, columns), self.usual if named is None else [plain(named)])

    def matches_loosely(self, columns: Sequence[str]) -> list[int]:
        return _first_match(map(_undecorated, columns), [*self.usual, *self.synonyms.split()])


def _first_match(names: Iterable[str], groups: Iterable[str]) -> list[int]:
    names = list(names)
    found = (
        [at for at, name in enumerate(names) if name in group] for group in map(str.split, groups)
    )
    return next(filter(None, found), [])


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

_SHOP_ITEMS = "lineitemsku variantsku productsku itemsku parentasin"

ANONYMOUS = Role("user, if signed out", None, (), "anonymousid userpseudoid")
USER = Role("user", "--user-col", _USER_NAMES, ANONYMOUS.synonyms, required=True)
ITEM = Role("item", "--item-col", (*_ITEM_NAMES, "item", _THINGS), _SHOP_ITEMS, required=True)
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
    "bookrating userrating reviewrating reviewscore myrating yourrating lineitemquantity "
    "itemquantity orderquantity quantityordered qtyordered quantitypurchased",
)
UNIT_PRICE = Role(
    "unit price", None, (), "unitprice priceperunit lineitemprice itemprice productprice price"
)
EVENT_ID = Role("event id", "--event-id-col", ("eventid",))
REQUEST_ID = Role("request id", None, ("requestid",))
ORDER_ID = Role(
    "order id",
    "--order-col",
    (),
    "orderid orderno ordernumber ordernum invoiceno invoiceid invoicenumber invoice billno "
    "receiptid receiptno basketid transactionid ecommercetransactionid",
)

ITEM_KEY = Role(
    "item",
    "--item-col",
    (*_ITEM_NAMES[:3], "id", *ITEM.usual[3:]),
    f"{_SHOP_ITEMS} handle urlhandle",
    required=True,
)
TITLE = Role(
    "title",
    "--title-col",
    ("title", "name headline itemname itemtitle productname producttitle movietitle booktitle"),
    "posttitle",
)
TEXT = Role(
    "text",
    "--text-col",
    ("text", "description", "body", "content", "summary", "abstract overview"),
    "bodyhtml descriptionhtml postcontent productdescription itemdescription "
    "longdescription shortdescription",
)
CATEGORIES = Role(
    "categories",
    "--category-col",
    ("categories", "category", "genres genre", "section"),
    "productcategory googleproductcategory producttype maincategory "
    "categoryl1 categoryl2 categoryl3 categoryname",
)
TAGS = Role("tags", "--tag-col", ("tags tag", "keywords"))
HIDDEN = Role("hidden", None, ("hidden ishidden",))
PUBLISH_TIME = Role(
    "publish time",
    "--publish-time-col",
    ("publishtime", "publishedat publishdate publisheddate publishedtime pubdate"),
    "published datepublished publicationdate postdate creationtimestamp creationtime createdat",
)
EXPIRE_TIME = Role(
    "expire time",
    "--expire-time-col",
    ("expiretime", "expiresat expiredate expirydate"),
    "expirationdate",
)
EMBEDDING = Role("embedding", None, ("embedding",))
IMAGE = Role(
    "image",
    None,
    ("imageuri", "imageurl", "image"),
    "imagelink imagesrc productimageurl imurl images",
)

USER_KEY = Role("user", "--user-col", (_USER_NAMES[0], "id", *_USER_NAMES[1:]), required=True)
INTERESTS = Role("interests", "--interests-col", ("interests interest",))

Wanted = Mapping[Role, str | None]
"""The roles to fill, each with the column that the caller named for it, if any."""


def count_known(wanted: Wanted, cells: Sequence[str]) -> tuple[int, int]:
    """How many of the required roles the cells name, and how many of all."""
    cells = [cell for cell in cells if len(cell) <= limits.ID_LENGTH]  # not whole articles
    found = [
        role
        for role, named in wanted.items()
        if role.matches(cells, named) or (not named and role.matches_loosely(cells))
    ]
    return sum(role.required for role in found), len(found)


def assign(table: TableFile, wanted: Wanted, synonyms: bool = True) -> dict[Role, int]:
    """The index of each role's column. A named column takes no other role by its name."""
    if not table.columns:
        raise InvalidInput(f"{table.path} has no rows")
    required = [role for role in wanted if role.required]
    if table.header_looks_like_data and not _names_its_columns(table, wanted):
        raise InvalidInput(
            f"{table.path} seems to have no header, since it starts with "
            f"{quoted(table.separator.join(table.columns))}. Name its columns in their order, "
            f"such as --columns {_example_names(table, wanted)}"
        )
    found = {role: find(table, name, role.flag) for role, name in wanted.items() if name}
    for match in [Role.matches, Role.matches_loosely][: 1 + synonyms]:
        for role in [role for role in wanted if role not in found]:
            free = ["" if i in found.values() else name for i, name in enumerate(table.columns)]
            matches = match(role, free)
            if len(matches) > 1 and (match is Role.matches or role.flag):
                names = " and ".join(quoted(free[index]) for index in matches)
                fix = f"choose with {role.flag}" if role.flag else "rename one"
                raise InvalidInput(f"{table.path}: {names} could each be the {role.name}; {fix}")
            if matches:
                found[role] = matches[0]
    for role in required:
        if role not in found:
            raise InvalidInput(
                f"{table.path} has no {role.name} column that is recognised: name it with "
                f"{role.flag}. {_listing(table)}. A file without a header needs --columns, and "
                "--sql can reshape any file"
            )
    return {role: found[role] for role in wanted if role in found}


def _names_its_columns(table: TableFile, wanted: Wanted) -> bool:
    """One known name is not enough: a row of data may hold a word such as `book`."""
    has_id = any(words(name)[-1:] == ["id"] for name in table.columns)
    return has_id or count_known(dict.fromkeys(wanted), table.columns)[1] > 1


def _example_names(table: TableFile, wanted: Wanted) -> str:
    names = [f"{role.name}_id" for role in wanted if role.required]
    for cell in table.columns[len(names) :]:
        if TITLE in wanted:
            name = "categories" if "|" in cell else "title"
        elif looks_like_time(cell):
            name = "timestamp"
        else:
            name = "rating" if re.fullmatch(r"\d\d?(\.\d+)?", cell) else "event_type"
        fits = name not in names and (TITLE in wanted or ITEM in wanted)
        names.append(name if fits else f"column{len(names) + 1}")
    return ",".join(names)


def find(table: TableFile, name: str, flag: str | None) -> int:
    matches = Role(name, flag, ()).matches(table.columns, name)
    if len(matches) != 1:
        count = "more than one" if matches else "no"
        raise InvalidInput(
            f"{flag}: {table.path} has {count} column {quoted(name)}. {_listing(table)}"
        )
    return matches[0]


def describe(table: TableFile, uses: Mapping[int, str]) -> dict[str, str]:
    mapping = {name: uses.get(index, "ignored") for index, name in enumerate(table.columns) if name}
    return mapping | ({f"(each of {table.unnested})": "a row"} if table.unnested else {})


def _listing(table: TableFile) -> str:
    return "Its header reads " + ", ".join(map(quoted, table.columns[:20]))
