"""What the commands have in common."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from rich.console import Console

if TYPE_CHECKING:
    from thawline.config import Config

ConfigPath = Annotated[
    Path | None, Parameter(name="--config", help="A config file; ./thawline.toml if it exists.")
]

# Titles and ids are printed as they are, never read as markup.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def load_config(path: Path | None) -> "Config":
    from thawline import config

    return config.load(path)
