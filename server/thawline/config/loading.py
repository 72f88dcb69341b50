"""A user's file merges into the defaults: tables by key, lists whole."""

import tomllib
from importlib import resources
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from thawline.config.base import refusal
from thawline.config.root import Config
from thawline.domain.errors import InvalidInput

DEFAULT_FILE = Path("thawline.toml")


def default_text() -> str:
    return resources.files(__package__).joinpath("default.toml").read_text("utf-8")


def recipe_text(trade: str) -> str:
    return resources.files(__package__).joinpath("recipes", f"{trade}.toml").read_text("utf-8")


def load(path: Path | None = None) -> Config:
    """Read `path`, or else ./thawline.toml if there is one."""
    if path is None and not DEFAULT_FILE.exists():
        return parse("")
    path = path or DEFAULT_FILE
    try:
        return decode(path.read_bytes())
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}") from None
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None


def decode(content: bytes) -> Config:
    try:
        return parse(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InvalidInput("not UTF-8, which TOML requires") from None


def parse(text: str) -> Config:
    try:
        return Config.model_validate(_merged(tomllib.loads(default_text()), tomllib.loads(text)))
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput(str(error)) from None
    except ValidationError as error:
        raise refusal(error) from None


def _merged(base: Any, change: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(change, dict)):
        return change
    if "plugin" in base and change.get("plugin", base["plugin"]) != base["plugin"]:
        return change  # one plugin's options mean nothing to another
    return base | {key: _merged(base.get(key), value) for key, value in change.items()}
