"""`thawline models`."""

import json as jsonlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from thawline.cli.scores import print_by_length, print_table
from thawline.cli.shared import ConfigPath, console, load_config
from thawline.domain import clock

if TYPE_CHECKING:
    from thawline.store import ModelStore, Version

Json = Annotated[bool, Parameter(negative=(), help="Print JSON.")]

models_app = App(name="models")


@models_app.default
@models_app.command(name="list")
def list_models(*, json: Json = False, config: ConfigPath = None) -> None:
    """List the versions, oldest first."""
    with _opened(config) as models:
        versions = [_summary(version, models) for version in models.versions()]
    if json:
        print(jsonlib.dumps(versions, indent=2))
    elif not versions:
        console.print("There is no model yet: run `thawline train`.")
    else:
        print_table(list(versions[0]), [list(map(str, each.values())) for each in versions])


@models_app.command
def show(version: int, /, *, json: Json = False, config: ConfigPath = None) -> None:
    """Show a version's fits and held-out figures."""
    with _opened(config) as models:
        if json:
            print(jsonlib.dumps(models.version(version).report, indent=2))
        else:
            describe(models.version(version), models)


@models_app.command
def pin(version: int, /, *, config: ConfigPath = None) -> None:
    """Serve this version, whatever is trained later, until `unpin`."""
    with _opened(config) as models:
        console.print(f"Version {models.pin(version).number} is pinned.")


@models_app.command
def unpin(*, config: ConfigPath = None) -> None:
    """Serve the newest version that passed its check."""
    with _opened(config) as models:
        models.unpin()
        current = models.current()
    console.print(f"Version {current.number} serves." if current else "There is no model to serve.")


@models_app.command
def rollback(*, config: ConfigPath = None) -> None:
    """Pin the version before the one that serves."""
    with _opened(config) as models:
        console.print(
            f"Version {models.rollback().number} is pinned until `thawline models unpin`."
        )


def describe(version: "Version", models: "ModelStore") -> None:
    report = version.report
    console.print()
    print_table(
        ["part", "seconds", ""],
        [[name, f"{fit['seconds']:.1f}", _fit_notes(fit)] for name, fit in report["fits"].items()],
    )
    if report["requests"]:
        console.print()
        print_by_length(report["strategies"])
    console.print(
        f"\nVersion {version.number} ({report['events']:,} events, {report['seconds']:.0f} s) is "
        f"{_status(version, models)}: {report['reason']}."
    )
    if sample := report.get("sample"):
        console.print(
            f"It learnt from {sample['user_share']:.0%} of the users since "
            f"{clock.to_datetime(sample['since']):%Y-%m-%d}: as many events as "
            "`training.max_events`, the budget and the free memory allow."
        )
    if (pinned := models.pinned()) not in (None, version.number):
        console.print(f"Version {pinned} is pinned, and serves until `thawline models unpin`.")


def _fit_notes(fit: dict[str, object]) -> str:
    failed = fit["error"] and f"failed: {fit['error']}"
    carried = fit["carried_from"] and f"carried over from version {fit['carried_from']}"
    return "; ".join(str(note) for note in (failed, carried) if note)


def _summary(version: "Version", models: "ModelStore") -> dict[str, object]:
    return {
        "version": version.number,
        "trained": clock.to_datetime(version.time).isoformat(timespec="seconds"),
        "events": version.report["events"],
        "status": _status(version, models),
        "note": models.problem(version) or version.report["reason"],
    }


def _status(version: "Version", models: "ModelStore") -> str:
    if models.problem(version):
        return "unusable"
    if version == models.current():
        return "pinned" if models.pinned() == version.number else "live"
    return "kept" if version.live else "refused"


@contextmanager
def _opened(config: ConfigPath) -> Iterator["ModelStore"]:
    from thawline.store import ModelStore, Store

    settings = load_config(config).storage
    with Store.open(settings) as store:
        yield ModelStore(settings, store)
