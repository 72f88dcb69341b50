"""From a filter's text to a tree of conditions."""

import math
import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from thawline.domain import limits
from thawline.domain.errors import InvalidInput, quoted
from thawline.domain.validation import check_text
from thawline.state.filters.values import ATTRIBUTE, BUILT_IN, Kind, text_code, time_code

if TYPE_CHECKING:
    from lark import Lark, Token

GRAMMAR = r"""
?any_of: all_of ("OR"i all_of)*
?all_of: factor ("AND"i factor)*
?factor: NOT factor -> negation
       | LPAR any_of ")" -> group
       | field OPERATOR value -> comparison
       | field [NOT] "IN"i values -> membership
?field: NAME | STRING | BACKTICKED
?value: STRING | NUMBER | TRUE | FALSE
values: "(" value ("," value)* ")" | "[" value ("," value)* "]"

NOT: "NOT"i
TRUE: "true"i
FALSE: "false"i
LPAR: "("
OPERATOR: /<=|>=|!=|<>|==|[=<>]/
NAME: /[^\W\d][\w.]*/
NUMBER: /[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?/
STRING: /"([^"\\]|\\.)*"|'([^'\\]|\\.)*'/s
BACKTICKED: /`([^`\\]|\\.)*`/s
%ignore /\s+/
"""

_EXPECTED = {
    "NAME": "a field",
    "OPERATOR": "a comparison such as =, < or IN",
    "NUMBER": "a number, true, false or a text in quotes",
    "LSQB": "a list in parentheses",
    "IN": "IN",
    "COMMA": "a comma or the end of the list",
    "RPAR": "AND, OR or )",
}
_ORDERINGS = ("<", "<=", ">", ">=")


class Comparison(NamedTuple):
    field: str
    operator: str
    """An ordering with one literal, or "=" for equality with any of them."""
    literals: dict[Kind, list[float]]
    position: int
    negated: bool = False


class Junction(NamedTuple):
    needs_all: bool
    parts: tuple["Condition", ...]


Condition = Comparison | Junction


def check(expression: str) -> None:
    """Refuse bad syntax. Whether its fields exist depends on the catalogue."""
    parse(expression)


def parse(expression: str) -> Condition:
    check_text("filter", expression, limits.FILTER_LENGTH)
    if not expression.strip():
        return Junction(True, ())
    from lark import UnexpectedCharacters, UnexpectedToken

    try:
        condition: Condition = parser().parse(expression)[0]  # type: ignore[index]
    except UnexpectedCharacters as error:
        unclosed = error.char in "\"'`"
        cause = "this quote is never closed" if unclosed else f"unexpected {error.char!r}"
        raise syntax_error(error.pos_in_stream, cause) from None
    except UnexpectedToken as error:
        accepted = error.accepts or error.expected
        wanted = next((words for name, words in _EXPECTED.items() if name in accepted), "AND or OR")
        if error.token.type == "$END":
            raise syntax_error(len(expression), f"expected {wanted}, but the filter ends") from None
        cause = f"expected {wanted}, not {quoted(str(error.token))}"
        raise syntax_error(error.token.start_pos, cause) from None
    return condition


def comparisons(condition: Condition) -> Iterator[Comparison]:
    if isinstance(condition, Comparison):
        yield condition
    else:
        for part in condition.parts:
            yield from comparisons(part)


def syntax_error(offset: int | None, cause: str) -> InvalidInput:
    return InvalidInput(f"filter, position {(offset or 0) + 1}: {cause}")


@cache
def parser() -> "Lark":
    from lark import Lark

    # The basic lexer reads whole words, so that `order` is never OR followed by `der`.
    return Lark(GRAMMAR, start="any_of", parser="lalr", lexer="basic", transformer=_Builder())


_Built = tuple[Condition, int]
"""A condition, and how deeply it nests."""


class _Builder:
    """Lark calls the method named after each rule that it completes."""

    def any_of(self, parts: list[_Built]) -> _Built:
        return _joined(False, parts)

    def all_of(self, parts: list[_Built]) -> _Built:
        return _joined(True, parts)

    def group(self, children: list[Any]) -> _Built:
        opening, (condition, depth) = children
        if depth >= limits.FILTER_DEPTH:
            raise syntax_error(opening.start_pos, f"nested more than {limits.FILTER_DEPTH} deep")
        return condition, depth + 1

    def negation(self, children: list[Any]) -> _Built:
        condition, depth = self.group(children)
        return _negated(condition), depth

    def comparison(self, children: list["Token"]) -> _Built:
        field, operator, value = children
        ordering = str(operator) if operator in _ORDERINGS else "="
        return _comparison(field, ordering, [value], operator in ("!=", "<>")), 0

    def membership(self, children: list[Any]) -> _Built:
        field, negation, values = children
        return _comparison(field, "=", values.children, negation is not None), 0


def _joined(needs_all: bool, parts: list[_Built]) -> _Built:
    conditions, depths = zip(*parts, strict=True)
    merged: dict[object, Condition] = {}
    for place, part in enumerate(conditions):
        # `a = 1 OR a = 2` becomes `a IN (1, 2)`, and `a != 1 AND a != 2` its negation: one pass.
        if isinstance(part, Comparison) and part.operator == "=" and part.negated == needs_all:
            # Literals of other kinds stay apart, since they differ in what counts as missing.
            first = merged.setdefault((part.field, frozenset(part.literals)), part)
            if first is not part and isinstance(first, Comparison):
                for kind, codes in part.literals.items():
                    first.literals[kind] += codes
        else:
            merged[place] = part
    return Junction(needs_all, tuple(merged.values())), max(depths)


def _negated(condition: Condition) -> Condition:
    """NOT moves down to the comparisons, where a missing value fails either way, as in SQL."""
    if isinstance(condition, Comparison):
        return condition._replace(negated=not condition.negated)
    return Junction(not condition.needs_all, tuple(map(_negated, condition.parts)))


def _comparison(name: "Token", operator: str, values: list["Token"], negated: bool) -> Comparison:
    field = str(name) if name.type == "NAME" else _unquoted(name)
    if field not in BUILT_IN and not field.startswith(ATTRIBUTE):
        field = ATTRIBUTE + field
    literals: dict[Kind, list[float]] = {}
    for value in values:
        kind, code = _literal(field, operator, value)
        literals.setdefault(kind, []).append(code)
    return Comparison(field, operator, literals, name.start_pos or 0, negated)


def _literal(field: str, operator: str, token: "Token") -> tuple[Kind, float]:
    text = _unquoted(token) if token.type == "STRING" else None
    if field == "publish_time":
        return _time(token, text, "publish_time takes")
    if field in BUILT_IN and (text is None or operator != "="):
        raise syntax_error(token.start_pos, f"{field} takes =, != or IN, with a text in quotes")
    if token.type == "NUMBER":
        return "number", float(token) + 0.0  # adding 0 turns -0 into 0
    if operator != "=":
        return _time(token, text, f"{operator} takes a number or")
    return ("boolean", float(token.type == "TRUE")) if text is None else ("text", text_code(text))


def _time(token: "Token", text: str | None, complaint: str) -> tuple[Kind, float]:
    if math.isnan(code := time_code(text or "")):
        raise syntax_error(token.start_pos, f'{complaint} a time such as "2025-03-01T12:00:00Z"')
    return "time", code


def _unquoted(token: str) -> str:
    return re.sub(r"(?s)\\(.)", r"\1", token[1:-1])
