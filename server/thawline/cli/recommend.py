from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from rich.table import Column, Table

from thawline.cli.shared import ConfigPath, console, load_config
from thawline.domain.errors import InvalidInput, quoted

if TYPE_CHECKING:
    from thawline.config import Rule
    from thawline.pipeline import Answer
    from thawline.pipeline.trace import Trace
    from thawline.plugin import Catalogue

Texts = Annotated[tuple[str, ...], Parameter(negative="")]


def recommend(
    user: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    count: int = 10,
    placement: str = "",
    filter: str = "",
    context: Texts = (),
    rule: Texts = (),
    item: str = "",
    recent_item: int = 0,
    top_category: int = 0,
    fields: str = "",
    explain: Annotated[bool, Parameter(negative="")] = False,
    why_not: Texts = (),
    config: ConfigPath = None,
) -> None:
    """Show what a server would recommend to one user. Nothing is recorded.

    Parameters
    ----------
    user
        The user's id.
    count
        How many items.
    placement
        A placement in the config. Unset means "default", or "similar" beside an item.
    filter
        For example: category = "tech" AND price < 20
    context
        A field of the request's context, as KEY=VALUE.
    rule
        A boost, burial or pin, as in the config: filter = "price < 10", boost = 5
    item
        Show what goes with this item.
    recent_item
        Show what goes with an item that the user liked: 1 for the latest.
    top_category
        Keep to one of the user's categories: 1 for the one that they like most.
    fields
        Further columns, such as price,brand.
    explain
        Show each source's candidates, what each stage dropped, and the rules.
    why_not
        Say why this item is, or is not, in the list.
    """
    import asyncio

    from thawline.pipeline import Request
    from thawline.service import Service

    request = Request(
        user,
        count,
        placement or ("similar" if item or recent_item else "default"),
        filter,
        context=dict(map(_pair, context)),
        rules=list(map(_rule, rule)),
        similar_to=item,
        recent_item=recent_item,
        top_category=top_category,
        fields=[name.strip() for name in fields.split(",")] if fields else (),
        explain=explain,
        why_not=why_not,
    )
    request.check()

    async def ask() -> None:
        async with Service(load_config(config), catch_up=10) as service:
            answer = await service.recommender.recommend(request, record=False)
            _show(answer, service.engine.catalogue, request.fields)

    asyncio.run(ask())


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InvalidInput(f"--context takes KEY=VALUE, not {quoted(text)}")
    return key, value


def _rule(text: str) -> "Rule":
    import tomllib

    from pydantic import ValidationError

    from thawline.config import Rule
    from thawline.config.base import refusal

    try:
        return Rule.model_validate(tomllib.loads(f"rule = {{{text}}}")["rule"])
    except tomllib.TOMLDecodeError:
        raise InvalidInput('--rule takes TOML such as: filter = "price < 10", boost = 5') from None
    except ValidationError as error:
        raise refusal(error, "--rule") from None


def _show(answer: "Answer", catalogue: "Catalogue", fields: Sequence[str]) -> None:
    variant = f", variant {answer.variant}" if answer.variant else ""
    route = f"route {answer.route}, strategy {answer.strategy}{variant}"
    console.print(f"{answer.interactions} interactions: {route}")
    if about := answer.about:
        console.print(f"about: {about.title or about.item_id or about.categories[0]}")
    columns = "title", *fields, "source", "reason"
    table = Table("#", Column("item", overflow="fold"), *columns, box=None)
    for row, item in enumerate(answer.items.tolist()):
        values = (str(answer.fields[row].get(name, "")) for name in fields)
        labels = catalogue[item].title, *values, answer.sources[row], answer.reasons[row]
        table.add_row(str(row + 1), answer.item_ids[row], *labels)
    console.print(table if answer.item_ids else "No item is eligible.", soft_wrap=False)
    for cause in answer.degraded:
        console.print(f"degraded: {cause}")
    for warning in answer.warnings:
        console.print(f"warning: {warning}")
    if answer.trace:
        _show_trace(answer.trace)


def _show_trace(trace: "Trace") -> None:
    console.print(f"\nmodel: {trace.model or 'none yet'}")
    for source in trace.sources:
        size = f"{len(source.item_ids)} candidates in {source.seconds * 1000:.2f} ms"
        console.print(
            f"source {source.name}: {size}; first {', '.join(source.item_ids[:5]) or '-'}"
        )
    for stage in trace.stages:
        console.print(f"stage {stage.name}: dropped {', '.join(stage.dropped) or 'nothing'}")
    for rule in trace.rules:
        console.print(
            f"rule {rule.name}: {rule.action}: {', '.join(rule.item_ids[:10]) or 'no item'}"
        )
    for item_id, why in trace.why_not.items():
        console.print(f"{item_id}: {why}")
