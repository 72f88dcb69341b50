"""Files of any format as rows of text, each with its line number."""

import re
from itertools import islice
from pathlib import Path

from thawline.domain.errors import InvalidInput
from thawline.files.options import FileOptions
from thawline.files.tables.delimited import Delimited
from thawline.files.tables.query import QueryResult
from thawline.files.tables.source import Source, choose
from thawline.files.tables.structured import JsonDocument, JsonLines, Parquet, Structured
from thawline.files.tables.table import CountKnown, Json, TableFile
from thawline.files.tables.workbook import read_sheet

__all__ = ["Json", "Structured", "TableFile", "open_table"]

_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}  # of Office Open XML and OpenDocument
_XML = re.compile(r"<[?!]|<[\w:.-]+(\s+[\w:]+=|>\s*(<|$))")
_JSON_ARRAY = re.compile(r"\[\s*([{\]]|$)")


def open_table(path: Path, options: FileOptions, known: CountKnown) -> TableFile:
    """`known` finds the header, and in JSON the list that holds the rows."""
    table = _open(Source(path, options.encoding), options, known)
    if isinstance(table, Structured) and (options.columns or options.separator):
        raise InvalidInput(f"{path} names its own fields: drop --columns and --separator")
    if options.sql:
        if table.header_looks_like_data and not known(table.columns)[0]:
            raise InvalidInput(f"{path} seems to have no header: name its --columns a,b,c")
        table = QueryResult(table, options.sql)
    if isinstance(table, Structured):
        table.known = known
    return table


def _open(source: Source, options: FileOptions, known: CountKnown) -> TableFile:
    path, start = source.path, source.start()
    if start == b"PAR1":
        return Parquet(source)
    if start == _OLD_WORKBOOK or (start == _ZIP and _WORKBOOK_PARTS & set(source.members())):
        return Delimited(path, read_sheet(source, options.sheet).__iter__, options, known, ",")
    if start == _ZIP:
        if source.member:
            raise InvalidInput(f"{path} holds another archive: unpack it first")
        member = choose(path, source.members(), options.member, "--member")
        return _open(Source(path, source.encoding, member), options, known)
    head = list(islice(filter(None, map(str.strip, source.lines())), 2))
    if not head:
        raise InvalidInput(f"{path} is empty")
    first = head[0]
    if first.count("\0") > 1:
        raise InvalidInput(
            f"{path} is not {source.encoding} text: name its encoding with --encoding"
        )
    if _XML.match(first):
        raise InvalidInput(f"{path} is XML or HTML: export it as CSV, TSV or JSON instead")
    if _JSON_ARRAY.match(first) or (first[0] == "{" and not any(map(_is_one_object, head))):
        return JsonDocument(source)
    if first[0] == "{" or {".jsonl", ".ndjson"} & set(source.suffixes):
        return JsonLines(source)
    return Delimited(path, source.lines, options, known)


def _is_one_object(line: str) -> bool:
    return line[0] == "{" and line[-1] == "}"
