"""`thawline enrich`."""

import asyncio
import math
from typing import Annotated

from cyclopts import Parameter
from rich import progress as bars

from thawline.cli.shared import ConfigPath, console, load_config
from thawline.config.llm import LlmSettings
from thawline.domain.errors import InvalidInput, ThawlineError
from thawline.enrichment.backlog import Backlog
from thawline.enrichment.enricher import Enricher, Progress
from thawline.service.host import ServerHost
from thawline.store import Store

Flag = Annotated[bool, Parameter(negative=())]


def enrich(*, dry_run: Flag = False, again: Flag = False, config: ConfigPath = None) -> None:
    """Have the `[llm]` model write notes on the items that lack them. Run it again to resume.

    Args:
        dry_run: Send nothing, and state the calls and tokens that it would take.
        again: Also read the items that another model read, or that got empty notes.
    """
    settings = load_config(config)
    if not settings.llm:
        raise InvalidInput("the config has no [llm] table; add one with `model` and `base_url`")
    with Store.open(settings.storage) as store:
        if dry_run:
            _state_cost(Backlog(store, settings.llm, again), settings.llm)
            return
        enricher = Enricher(store, settings.llm, ServerHost(store, "notes"), again)
        progress = asyncio.run(_run(enricher))
    console.print(f"Wrote notes on {progress.noted:,} items.")
    if progress.declined:
        console.print(f"The model said nothing about {progress.declined:,}; --again asks anew.")
    if progress.left:
        raise ThawlineError(
            f"{progress.left:,} items are left, since the LLM {enricher.reader.failure}. "
            "Run this again to go on"
        )


def _state_cost(backlog: Backlog, settings: LlmSettings) -> None:
    backlog.refresh()
    cost = backlog.cost()
    tokens = cost.prompt_tokens + cost.answer_tokens
    console.print(
        f"{cost.items:,} items to read: {cost.calls:,} calls and about {tokens:,} tokens "
        f"({cost.prompt_tokens:,} in, {cost.answer_tokens:,} out), without any reasoning."
    )
    days = max(cost.calls / max(settings.daily_calls, 1), tokens / max(settings.daily_tokens, 1))
    if days > 1:
        console.print(f"At llm.daily_calls and llm.daily_tokens, that is {math.ceil(days):,} days.")


async def _run(enricher: Enricher) -> Progress:
    columns = "{task.description}", bars.BarColumn(), bars.MofNCompleteColumn()
    with bars.Progress(
        *columns, bars.TimeRemainingColumn(), console=console, transient=True
    ) as bar:
        task, tenths = bar.add_task("Reading", total=None), 0

        def report(progress: Progress) -> None:
            nonlocal tenths
            done = progress.noted + progress.declined
            total = done + progress.left
            bar.update(task, completed=done, total=total)
            if not console.is_terminal and tenths < (tenths := 10 * done // max(total, 1)):
                console.print(f"Read {done:,} of {total:,}")

        if not (progress := await enricher.run(report=report)):
            console.print("Another process is reading the catalogue; waiting for it to finish.")
        while not progress:
            await asyncio.sleep(0.5)
            progress = await enricher.run(report=report)
    return progress
