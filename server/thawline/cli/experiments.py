"""`thawline experiments`."""

from typing import TYPE_CHECKING, Annotated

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
        users = sum(variant.users for variant in each.variants)
        verdict = f"{each.winner} wins" if each.winner else each.verdict
        table.add_row(each.experiment, each.placement, each.state, f"{users:,}", verdict)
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
    from thawline.experiments import METRICS

    since = f", since {report.first_enrolment:%Y-%m-%d %H:%M} UTC" if report.first_enrolment else ""
    console.print(f"{report.experiment} on {report.placement}: {report.state}{since}", style="bold")

    serving = _table("variant", "users", "lists", "own lists", "p50 ms", "p99 ms")
    for each in report.variants:
        own = _figure(each.own_share, ".1%")
        latency = (_figure(ms, ".1f") for ms in (each.latency_p50_ms, each.latency_p99_ms))
        serving.add_row(each.name, f"{each.users:,}", f"{each.lists:,}", own, *latency)
    console.print(serving)

    change = "change (95% interval)"
    results = _table("metric", "variant", "value", change)
    for metric, wording in METRICS.items():
        title = wording.title + (" (primary)" if metric == report.primary else "")
        estimates = {each.name: each.metrics[metric] for each in report.variants}
        _add_rows(results, title, estimates, wording.format)
    console.print(results)

    if report.segments:
        primary = METRICS[report.primary]
        segments = _table("history at entry", "variant", primary.title, change)
        for segment in report.segments:
            _add_rows(segments, segment.interactions, segment.primary, primary.format)
        console.print(segments)

    console.print(f"Sample ratio check: p = {report.split_p_value:.2g}")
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
