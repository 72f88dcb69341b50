"""Titles and descriptions as plain text."""

import ast
import json
import re
from contextlib import suppress
from html.parser import HTMLParser

from thawline.files.cells.text import read_text
from thawline.files.tables import Json, TableFile

_MARKUP = re.compile(
    r"</(p|div|span|a|b|i|u|em|strong|li|ul|h\d|td|table)>"
    r"|<(p|br ?/?)>|<img |&(amp|nbsp|quot|#\d+);",
    re.IGNORECASE,
)
_INLINE = {"a", "b", "i", "u", "em", "strong", "span", "sub", "sup", "font", "small", "code"}


def read_title(table: TableFile, cell: str) -> str:
    return read_text(table, _joined(cell))


def read_description(table: TableFile, cell: str) -> str:
    text = read_title(table, cell)
    if not (("<" in text or "&" in text) and _MARKUP.search(text)):
        return text
    parser = _VisibleText()
    parser.feed(text.replace("\\n", " "))  # WooCommerce's line break
    parser.close()
    return " ".join("".join(parser.parts).split())


def _joined(cell: str) -> str:
    """A list of paragraphs, in JSON or as Python prints one."""
    if cell.startswith(("['", '["', "[]")) or (isinstance(cell, Json) and cell[0] == "["):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            parts = json.loads(cell) if isinstance(cell, Json) else ast.literal_eval(cell)
            return " ".join(filter(None, parts)).encode(errors="replace").decode()
    return cell


class _VisibleText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._in_code = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self._in_code = tag in ("script", "style")

    def handle_endtag(self, tag: str) -> None:
        self._in_code = False
        if tag not in _INLINE:
            self.parts.append(" ")

    def handle_data(self, data: str) -> None:
        if not self._in_code:
            self.parts.append(data)
