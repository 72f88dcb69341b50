"""The commands, each loaded only when it is used."""

import sys

from cyclopts import App

from thawline.domain import memory
from thawline.domain.errors import ThawlineError

COMMANDS = {
    "demo": ("demo:demo", "Run a small synthetic news site, from import to serving."),
    "init": ("init:init", "Write the default config, commented."),
    "import": ("files:import_app", "Import events, items or users from files."),
    "enrich": ("enrich:enrich", "Have the [llm] model write notes on the items."),
    "train": ("train:train", "Fit the strategies and publish a model."),
    "serve": ("serve:serve", "Serve recommendations over gRPC."),
    "recommend": ("recommend:recommend", "Show one user's recommendations."),
    "lists": ("bulk:lists", "Write a list for every user to a file."),
    "audience": ("bulk:audience", "Find the best users for an item."),
    "evaluate": ("evaluate:evaluate", "Measure quality on your own log."),
    "tune": ("tune:tune", "Search for better options, and print the config."),
    "doctor": ("doctor:doctor", "Say what keeps results from being good."),
    "models": ("models:models_app", "List, pin and roll back models."),
    "experiments": ("experiments:experiments_app", "Read and export the results of experiments."),
    "plugins": ("plugins:plugins_app", "List plugins, or start a new one."),
    "export": ("files:export", "Write everything stored to files."),
    "backup": ("storage:backup", "Copy the database and the current model while in use."),
    "copy": ("storage:copy", "Copy the database into an empty one, such as PostgreSQL."),
}


def _version() -> str:
    """Of whichever package installed this command."""
    from importlib.metadata import entry_points

    scripts = entry_points(group="console_scripts", name="thawline")
    return next((script.dist.version for script in scripts if script.dist), "")


app = App("thawline", "A recommendation server that routes by user maturity.", version=_version)
for order, (name, (target, summary)) in enumerate(COMMANDS.items()):
    app.command(f"thawline.cli.{target}", name=name, help=summary, sort_key=order)


def main() -> None:
    memory.collect_seldom()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except ThawlineError as error:
        sys.exit(f"error: {error}")
