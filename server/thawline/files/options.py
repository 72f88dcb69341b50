"""What a caller can say about a file. Each field is a flag of `thawline import`."""

from dataclasses import dataclass
from typing import Literal

DateOrder = Literal["dmy", "mdy"]
TimeUnit = Literal["s", "ms", "us", "ns", "spreadsheet"]
DecimalMark = Literal["point", "comma"]
FloatIds = Literal["integer", "keep"]
Quoting = Literal["standard", "none"]


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    encoding: str = "utf-8-sig"
    """The text encoding, such as cp1252, utf-16 or gb18030."""
    columns: str | None = None
    """The names of the columns of a file that has no header, such as user_id,item_id,rating."""
    separator: str | None = None
    """What separates cells, such as :: or tab. By default the header tells."""
    quoting: Quoting | None = None
    """Whether quotation marks enclose cells (standard) or are plain text (none)."""
    sheet: str | None = None
    """The sheet to read, in a workbook of several."""
    member: str | None = None
    """The file to read, in a zip archive of several."""
    sql: str | None = None
    """A DuckDB query over the table `file`, whose result is imported instead."""
    float_ids: FloatIds | None = None
    """Whether the id 17850.0 means 17850 (integer) or is meant as written (keep)."""
    decimal: DecimalMark | None = None
    """The decimal mark, for files where 1.234 or 1,234 could be read both ways."""
    date_order: DateOrder | None = None
    """Whether 03/04/2024 is 3 April (dmy) or 4 March (mdy)."""
    time_unit: TimeUnit | None = None
    """The unit of times written as numbers. By default their size tells."""
    timezone: str = "UTC"
    """The zone of times that name none, such as Europe/Paris."""


@dataclass(frozen=True, kw_only=True)
class EventOptions(FileOptions):
    user_col: str | None = None
    """The column of user ids."""
    item_col: str | None = None
    """The column of item ids."""
    time_col: str | None = None
    """The column of event times."""
    type_col: str | None = None
    """The column of event types."""
    value_col: str | None = None
    """The column of ratings, quantities, seconds or amounts."""
    event_id_col: str | None = None
    """The column of event ids. Without one, or with '', a row's id comes from its content."""
    order_col: str | None = None
    """The column of order ids, or '' for none."""
    context_col: tuple[str, ...] = ()
    """A column to keep as event context. May be repeated."""
    type: str | None = None
    """The type of every row, such as purchase."""
    until: str | None = None
    """Leave out rows at or after this ISO 8601 time, when live events take over."""
    no_values: bool = False
    """Import every row as a plain click."""
    no_times: bool = False
    """Ignore times and keep the file's order."""


@dataclass(frozen=True, kw_only=True)
class RecordOptions(FileOptions):
    attribute_col: tuple[str, ...] = ()
    """Keep only this column, of those that have no other use. May be repeated."""
    list_separator: str | None = None
    """What separates the entries of a list in one cell. By default | or ;."""


@dataclass(frozen=True, kw_only=True)
class ItemOptions(RecordOptions):
    item_col: str | None = None
    """The column of item ids."""
    title_col: str | None = None
    """The column of titles."""
    text_col: str | None = None
    """The column of descriptions or article text."""
    category_col: str | None = None
    """The column of categories."""
    tag_col: str | None = None
    """The column of tags, which are kept in the attribute `tags`."""
    publish_time_col: str | None = None
    """The column of times from which items may be shown."""
    expire_time_col: str | None = None
    """The column of times from which items are no longer shown."""
    retire_missing: bool = False
    """The files are the whole catalogue: hide the items that they lack, until these return."""
    replace_embeddings: bool = False
    """Remove every stored embedding first, if those of the files have another length."""


@dataclass(frozen=True, kw_only=True)
class UserOptions(RecordOptions):
    user_col: str | None = None
    """The column of user ids."""
    interests_col: str | None = None
    """The column of stated interests."""
