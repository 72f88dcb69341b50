"""`thawline experiments`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter
from rich import box
from rich.table import Table

from thawline.cli.shared import ConfigPath, console, load_config

if TYPE_CHECKING:
    from thawline.experiments import Estimate, Report

experiments_app = App(name="experiments")


@experiments_app.default
@experiments_app.command(name="list")
def list_experiments(*, config: ConfigPath = None) -> None:
    """List the experiments, past ones too, with their verdicts."""
    table = _table("experiment", "placement", "state", "users", "verdict")
    for each in _reports(config, None):
        verdict = f"{each.winner} wins" if each.winner else each.verdict
        table.add_row(each.experiment, each.placement, each.state, f"{each.users:,}", verdict)
    console.print(table)


@experiments_app.command
def report(
    name: str | None = None,
    *,
    json: Annotated[bool, Parameter(negative=())] = False,
    config: ConfigPath = None,
) -> None:
    """Show an experiment's results and verdict.

    Parameters
    ----------
    name
        The experiment; without it, all of them.
    json
        Print each report as one line of JSON.
    """
    for each in _reports(config, name):
        if json:
            print(each.model_dump_json())
        else:
            _show(each)


@experiments_app.command
def export(
    folder: Path = Path("thawline-experiments"),
    *,
    format: Literal["jsonl", "parquet", "csv"] = "jsonl",
    since: datetime | None = None,
    overwrite: Annotated[bool, Parameter(negative=())] = False,
    config: ConfigPath = None,
) -> None:
    """Write who was in which variant, and the served lists with their item ids.

    Parameters
    ----------
    folder
        Where the two files go.
    since
        Only rows from this time on, in UTC unless it has an offset.
    overwrite
        Replace an earlier export in that folder.
    """
    from thawline import files
    from thawline.domain import clock
    from thawline.store import Store

    first = clock.from_datetime(since.replace(tzinfo=since.tzinfo or UTC)) if since else 0
    with Store.open(load_config(config).storage) as store:
        for path in files.export_experiments(store, folder, format, overwrite, first):
            console.print(f"Wrote {path}")


def _reports(path: ConfigPath, name: str | None) -> list["Report"]:
    from thawline import experiments
    from thawline.domain.errors import NotFound
    from thawline.store import Store

    config = load_config(path)
    with Store.open(config.storage) as store:
        if not (names := [name] if name else experiments.names(config, store)):
            raise NotFound("there are no experiments; add one under [experiments] in the config")
        return [experiments.report(config, store, each) for each in names]


def _show(report: "Report") -> None:
    since = f", since {report.first_enrolment:%Y-%m-%d %H:%M} UTC" if report.first_enrolment else ""
    console.print(f"{report.experiment} on {report.placement}: {report.state}{since}", style="bold")
    for each in report.variants:
        console.print(f"  {each.name}: {', '.join(each.changes) or 'the placement as configured'}")

    serving = _table("variant", "users", "lists", "own lists", "p50 ms", "p99 ms")
    for each in report.variants:
        own = _figure(each.own_share, ".1%")
        latency = (_figure(ms, ".1f") for ms in (each.latency_p50_ms, each.latency_p99_ms))
        serving.add_row(each.name, f"{each.users:,}", f"{each.lists:,}", own, *latency)
    console.print(serving)

    change = "change (95% interval)"
    results = _table("metric", "variant", "value", change)
    for name, metric in report.metrics.items():
        role = " (primary)" if name == report.primary else " (guardrail)" * metric.is_guardrail
        estimates = {each.name: each.metrics[name] for each in report.variants}
        _add_rows(results, metric.title + role, estimates, metric.format)
    console.print(results)

    if report.segments:
        primary = report.metrics[report.primary]
        segments = _table("history at entry", "variant", primary.title, change)
        for segment in report.segments:
            _add_rows(segments, segment.interactions, segment.primary, primary.format)
        console.print(segments)

    for metric in report.metrics.values():
        if metric.adjustments:
            console.print(f"{metric.title.capitalize()}: {', '.join(metric.adjustments)}.")
    if report.kind != "interleaving":
        console.print(f"Sample ratio check: p = {report.split_p_value:.2g}")
    if report.note:
        console.print(report.note)
    console.print(report.summary, style="bold", end="\n\n")


def _add_rows(table: Table, title: str, estimates: dict[str, "Estimate"], spec: str) -> None:
    for index, (variant, estimate) in enumerate(estimates.items()):
        change = str(estimate.comparison or "too little data") if index else ""
        table.add_row("" if index else title, variant, _figure(estimate.value, spec), change)


def _figure(value: float | None, spec: str) -> str:
    return "-" if value is None else format(value, spec)


def _table(*headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    return table
