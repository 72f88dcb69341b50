"""From a line of config to a plugin."""

import hashlib
import inspect
import json
import pkgutil
import typing
from functools import cache
from importlib.metadata import entry_points

from pydantic import ValidationError

from thawline.config import Config, PluginSpec
from thawline.config.base import refusal
from thawline.config.content import ContentSettings
from thawline.domain.errors import InvalidInput
from thawline.plugin import Catalogue, Host, LlmOptions, Options, Plugin, Reranker, Strategy
from thawline.state.content import ContentIndex


def installed() -> dict[str, str]:
    """Each installed plugin's name, with its `module:Class`."""
    return {entry.name: entry.value for entry in entry_points(group="thawline.plugins")}


_known = cache(installed)  # reading entry points is slow, so only a miss reads them again


def find(plugin: str) -> type[Plugin]:
    target = plugin if ":" in plugin else _known().get(plugin) or installed().get(plugin)
    if target is None:
        raise InvalidInput(f"no plugin is named {plugin!r}, only {', '.join(sorted(installed()))}")
    try:
        found = pkgutil.resolve_name(target)
    except Exception as error:
        raise InvalidInput(f"cannot import {target}: {error!r}") from error
    if not (isinstance(found, type) and issubclass(found, Plugin)) or inspect.isabstract(found):
        raise InvalidInput(f"{target} is not a Strategy with `recommend` or Reranker with `rerank`")
    return found


def options_type(plugin: type[Plugin]) -> type[Options]:
    found: type[Options] = typing.get_type_hints(plugin)["options"]
    return found


def resolve(config: Config, name: str) -> tuple[type[Plugin], Options]:
    """A configured plugin's class and options, or an error that names the config key."""
    is_strategy = name in config.strategies
    key = f"strategies.{name}" if is_strategy else f"rerankers.{name}"
    spec = config.strategies[name] if is_strategy else config.rerankers[name]
    try:
        plugin = find(spec.plugin)
    except InvalidInput as error:
        raise InvalidInput(f"{key}.plugin: {error}") from error
    kind = Strategy if is_strategy else Reranker
    if not issubclass(plugin, kind):
        raise InvalidInput(f"{key}.plugin: {spec.plugin} is not a {kind.__name__.lower()}")
    if issubclass(plugin, Strategy) and plugin.needs_sources and not spec.sources:
        raise InvalidInput(f"{key}.sources: {spec.plugin} needs at least one")
    if spec.required and is_strategy:
        raise InvalidInput(f"{key}.required: only a reranker can be required")
    if spec.sources and not is_strategy:
        raise InvalidInput(f"{key}.sources: a reranker has none")
    options, stated = options_type(plugin), spec.options
    if config.llm and issubclass(options, LlmOptions):
        stated = config.llm.inherited_by(stated)
    try:
        return plugin, options.model_validate(stated)
    except ValidationError as error:
        raise refusal(error, key) from None


def check(config: Config) -> None:
    """Refuse a config with a wrong plugin or option, in use or not."""
    for name in (*config.strategies, *config.rerankers):
        resolve(config, name)


def create(config: Config, name: str, catalogue: Catalogue, host: Host) -> Plugin:
    plugin, options = resolve(config, name)
    return plugin(name, options, catalogue, host)


def digest(settings: PluginSpec | ContentSettings) -> str:
    """Stands for the settings and format that a state was fitted with. Another needs a new fit."""
    stated = settings.model_dump(
        mode="json", exclude={"timeout", "required"}, exclude_defaults=True
    )
    owner = find(settings.plugin) if isinstance(settings, PluginSpec) else ContentIndex
    hashed = [stated, owner.state_version] if owner.state_version else stated
    return hashlib.sha256(json.dumps(hashed, sort_keys=True).encode()).hexdigest()[:16]
