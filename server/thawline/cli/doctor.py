"""`thawline doctor`."""

from typing import TYPE_CHECKING

from rich.table import Column, Table
from rich.text import Text

from thawline.cli.shared import ConfigPath, console, load_config

if TYPE_CHECKING:
    from thawline.service.doctor import Finding

_STYLES = {"note": "dim", "warning": "yellow", "problem": "bold red"}


def doctor(*, config: ConfigPath = None) -> None:
    """Say why results are not personalised or a model cannot train, and what suits the data."""
    import asyncio

    from thawline.service import Service
    from thawline.service.doctor import Level, examine

    async def run() -> dict[str, list["Finding"]]:
        async with Service(load_config(config), catch_up=10) as service:
            console.print(f"Database: {service.store.database.name}")
            return await examine(service)

    subjects = asyncio.run(run())
    for subject, findings in subjects.items():
        console.print(f"\n{subject}", style="bold")
        table = Table(Column(width=7), Column(overflow="fold"), box=None, show_header=False)
        for level, text in findings:
            table.add_row(Text(level, _STYLES[level]), text)
        console.print(table, soft_wrap=False)
    levels = [finding.level for findings in subjects.values() for finding in findings]
    problems, warnings = levels.count(Level.PROBLEM), levels.count(Level.WARNING)
    console.print(f"\nProblems: {problems}. Warnings: {warnings}.", style="bold")
