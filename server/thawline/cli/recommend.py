from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from rich.table import Column, Table

from thawline.cli.shared import ConfigPath, console, load_config

if TYPE_CHECKING:
    from thawline.pipeline import Answer
    from thawline.pipeline.trace import Trace
    from thawline.plugin import Catalogue


def recommend(
    user: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    count: int = 10,
    placement: str = "default",
    filter: str = "",
    explain: Annotated[bool, Parameter(negative="")] = False,
    why_not: Annotated[tuple[str, ...], Parameter(negative="")] = (),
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
        A placement in the config.
    filter
        For example: category = "tech" AND price < 20
    explain
        Show each source's candidates, and what each stage dropped.
    why_not
        Say why this item is, or is not, in the list.
    """
    import asyncio

    from thawline.pipeline import Request
    from thawline.service import Service

    request = Request(user, count, placement, filter, explain=explain, why_not=why_not)
    request.check()

    async def ask() -> None:
        async with Service(load_config(config), catch_up=10) as service:
            answer = await service.recommender.recommend(request, record=False)
            _show(answer, service.engine.catalogue)

    asyncio.run(ask())


def _show(answer: "Answer", catalogue: "Catalogue") -> None:
    variant = f", variant {answer.variant}" if answer.variant else ""
    route = f"route {answer.route}, strategy {answer.strategy}{variant}"
    console.print(f"{answer.interactions} interactions: {route}")
    table = Table("#", Column("item", overflow="fold"), "title", "source", "reason", box=None)
    for row, item in enumerate(answer.items.tolist()):
        labels = catalogue[item].title, answer.sources[row], answer.reasons[row]
        table.add_row(str(row + 1), answer.item_ids[row], *labels)
    console.print(table if answer.item_ids else "No item is eligible.", soft_wrap=False)
    for cause in answer.degraded:
        console.print(f"degraded: {cause}")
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
    for item_id, why in trace.why_not.items():
        console.print(f"{item_id}: {why}")
