"""From a filter's text to a tree of conditions."""

import math
import re
from functools import cache
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from thawline.config.base import Duration
from thawline.domain import limits
from thawline.domain.errors import InvalidInput, quoted
from thawline.domain.validation import check_text
from thawline.state.filters.conditions import (
    ALWAYS,
    EXISTS,
    Comparison,
    Condition,
    Unbound,
    Variable,
    by_kind,
    joined,
    negated,
)
from thawline.state.filters.values import BUILT_IN, Kind, field_name, text_code, time_code

if TYPE_CHECKING:
    from lark import Lark, Token

GRAMMAR = r"""
?any_of: all_of ("OR"i all_of)*
?all_of: factor ("AND"i factor)*
?factor: NOT factor -> negation
       | LPAR any_of ")" -> group
       | field OPERATOR (value | variable) -> comparison
       | field [NOT] "IN"i (values | variable) -> membership
       | field IS [NOT] NULL -> null_test
?field: NAME | STRING | BACKTICKED | VARIABLE | IS | NULL | WITHIN
variable: VARIABLE ["*" NUMBER] -> multiple
        | VARIABLE WITHIN DURATION -> recent
?value: STRING | NUMBER | TRUE | FALSE
values: "(" value ("," value)* ")" | "[" value ("," value)* "]"

NOT: "NOT"i
IS: "IS"i
NULL: "NULL"i
WITHIN: "WITHIN"i
TRUE: "true"i
FALSE: "false"i
LPAR: "("
OPERATOR: /<=|>=|!=|<>|==|[=<>]/
NAME: /[^\W\d][\w.]*/
VARIABLE: /\$\w*(\.(`([^`\\]|\\.)*`|[\w.]*))?/s
DURATION.2: /[0-9]+(\.[0-9]+)?[smhd]\b/
NUMBER: /[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?/
STRING: /"([^"\\]|\\.)*"|'([^'\\]|\\.)*'/s
BACKTICKED: /`([^`\\]|\\.)*`/s
%ignore /\s+/
"""

_EXPECTED = {
    "NAME": "a field",
    "OPERATOR": "a comparison such as =, < or IN",
    "LSQB": "a list in parentheses, or a variable such as $events.purchase",
    "VARIABLE": "a number, true, false, a text in quotes or a variable such as $anchor.brand",
    "TRUE": "a number, true, false or a text in quotes",
    "NUMBER": "a number",
    "DURATION": "a duration such as 12h or 30d",
    "NULL": "NULL",
    "IN": "IN",
    "COMMA": "a comma or the end of the list",
    "RPAR": "AND, OR or )",
}
_ORDERINGS = ("<", "<=", ">", ">=")
_QUOTES = '"', "'", "`"
_SCOPES = "profile", "context", "anchor", "events"
_DURATION = TypeAdapter(Duration)


def check(expression: str) -> None:
    """Refuse bad syntax. Whether its fields exist depends on the catalogue."""
    parse(expression)


def parse(expression: str) -> Condition:
    check_text("filter", expression, limits.FILTER_LENGTH)
    if not expression.strip():
        return ALWAYS
    from lark import UnexpectedCharacters, UnexpectedToken

    try:
        condition: Condition = parser().parse(expression)[0]  # type: ignore[index]
    except UnexpectedCharacters as error:
        unclosed = error.char in _QUOTES
        cause = "this quote is never closed" if unclosed else f"unexpected {error.char!r}"
        raise syntax_error(error.pos_in_stream, cause) from None
    except UnexpectedToken as error:
        accepted = error.accepts or error.expected
        wanted = next((words for name, words in _EXPECTED.items() if name in accepted), "AND or OR")
        if error.token.type == "$END":
            raise syntax_error(len(expression), f"expected {wanted}, but the filter ends") from None
        cause = f"expected {wanted}, not {quoted(str(error.token))}"
        if error.token.type == "NULL":
            cause = "test for a missing value with IS NULL or IS NOT NULL"
        raise syntax_error(error.token.start_pos, cause) from None
    return condition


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
        return negated(condition), depth

    def comparison(self, children: list[Any]) -> _Built:
        field, operator, value = children
        ordering = str(operator) if operator in _ORDERINGS else "="
        right = value if isinstance(value, Variable) else [value]
        return _comparison(field, ordering, right, operator in ("!=", "<>")), 0

    def membership(self, children: list[Any]) -> _Built:
        field, negation, values = children
        right = values if isinstance(values, Variable) else values.children
        return _comparison(field, "=", right, negation is not None), 0

    def null_test(self, children: list[Any]) -> _Built:
        field, _, negation, _ = children
        return _comparison(field, EXISTS, [], negation is None), 0

    def multiple(self, children: list["Token"]) -> Variable:
        name, factor = children
        return _variable(name)._replace(factor=float(factor or 1))

    def recent(self, children: list["Token"]) -> Variable:
        name, keyword, age = children
        if (variable := _variable(name)).scope != "events":
            raise syntax_error(keyword.start_pos, "only $events takes WITHIN")
        try:
            return variable._replace(age=_DURATION.validate_python(str(age)))
        except ValueError:
            raise syntax_error(age.start_pos, "WITHIN takes more than 0s, up to 36500d") from None


def _joined(needs_all: bool, parts: list[_Built]) -> _Built:
    conditions, depths = zip(*parts, strict=True)
    return joined(needs_all, conditions), max(depths)


def _comparison(
    name: "Token", operator: str, right: "list[Token] | Variable", negated: bool
) -> Comparison | Unbound:
    position = name.start_pos or 0
    left = _variable(name) if name.type == "VARIABLE" else field_name(_unquoted(name))
    if operator in _ORDERINGS and any(
        isinstance(side, Variable) and side.scope == "events" for side in (left, right)
    ):
        raise syntax_error(position, "$events takes IN, NOT IN or IS NULL")
    if isinstance(right, Variable):
        return Unbound(left, operator, right, position, negated)
    field = left if isinstance(left, str) else left.key if left.scope == "anchor" else ""
    literals = by_kind(_literal(field, operator, value) for value in right)
    if isinstance(left, Variable):
        return Unbound(left, operator, literals, position, negated)
    categories = tuple(map(_unquoted, right)) if left == "category" else ()
    return Comparison(left, operator, literals, position, negated, categories)


def _variable(token: "Token") -> Variable:
    scope, _, key = token[1:].partition(".")
    if scope not in _SCOPES or not (key or scope == "events"):
        cause = "a variable is $profile.KEY, $context.KEY, $anchor.FIELD or $events.TYPE"
        raise syntax_error(token.start_pos, cause)
    return Variable(scope, _unquoted(key))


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
    return re.sub(r"(?s)\\(.)", r"\1", token[1:-1]) if token.startswith(_QUOTES) else str(token)
