"""What an experiment's variants serve, as digests by config key, so that a change can be named."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from thawline.config import Config, Placement
from thawline.config.llm import LlmClientSettings
from thawline.config.variants import RANKING_KEYS, enrols, thresholds
from thawline.pipeline import registry
from thawline.plugin import LlmOptions

_LLM_LIMITS = LlmClientSettings.model_fields.keys() - {"model", "base_url", "about", "parameters"}
_STATE = "'s stored state"


class Setting(NamedTuple):
    digest: str
    is_default: bool = False
    """Then it may come or go with a release, and no treatment has changed."""


def changed_key(before: Mapping[str, Setting], after: Mapping[str, Setting]) -> str:
    """Empty if they serve the same."""
    if not before:  # 0.1.0 kept no digests, and each plugin's `state_version` was the default
        after = {key: each for key, each in after.items() if key.endswith(_STATE)}
    for key, each in {**before, **after}.items():
        is_in_both = key in before and key in after
        if (before[key].digest != each.digest) if is_in_both else not each.is_default:
            return key
    return ""


def treatments(config: Config, name: str, outer: tuple[str, ...] = ()) -> dict[str, Setting]:
    """Routes on which the variants agree are left out, and so is a filter that they share."""
    experiment, variants = config.experiments[name], config.variants(name)
    if experiment.kind == "holdout":  # the others' placement is meant to change
        variants.popitem()
    placements = list(variants.values())
    found, plugins = {}, set()
    for variant, placement in zip(experiment.variants, placements, strict=False):
        routes = _tested_routes(placement, placements)
        own = {
            key: value
            for key, value in placement
            if key not in RANKING_KEYS and any(getattr(each, key) != value for each in placements)
        }
        key = f"placements.{variant.placement or experiment.placement}"
        found[f"{key}, in the variant {variant.name}"] = Setting(
            _digest(routes, placement.fallback, placement.rerank, own)
        )
        strategies = [use for _, use in routes if use] + [*placement.fallback]
        plugins |= {*config.with_sources(strategies), *placement.rerank}
        for inner, each in config.unshipped_experiments.items():
            if (
                experiment.kind == "ab"
                and variant.redirect == each.placement != experiment.placement
            ):
                nested = {} if inner in outer else treatments(config, inner, (*outer, name))
                found |= {f"experiments.{inner}: {at}": each for at, each in nested.items()}
    for plugin in sorted(plugins):
        found.update(_plugin_settings(config, plugin))
    return found


def _tested_routes(placement: Placement, variants: list[Placement]) -> list[tuple[int, str]]:
    """Each number of interactions from which the strategy is another, or is not under test."""
    routes = [(0, "")]
    for least in 0, *thresholds(variants):
        use = placement.route(least).use if enrols(variants, least) else ""
        if use != routes[-1][1]:
            routes.append((least, use))
    return routes


def _plugin_settings(config: Config, name: str) -> Iterator[tuple[str, Setting]]:
    """With its defaults and its state's format, which an upgrade may change."""
    spec = config.strategies.get(name) or config.rerankers[name]
    key = f"{'strategies' if name in config.strategies else 'rerankers'}.{name}"
    plugin, options = registry.resolve(config, name)
    yield key, Setting(_digest(spec.plugin, spec.sources))
    yield key + _STATE, Setting(_digest(plugin.state_version), not plugin.state_version)
    yield from _options(key, options)


def _options(key: str, options: BaseModel) -> Iterator[tuple[str, Setting]]:
    stated = options.model_dump(exclude=_LLM_LIMITS if isinstance(options, LlmOptions) else None)
    changed = options.model_dump(exclude_defaults=True)
    for name, value in stated.items():
        if isinstance(table := getattr(options, name, None), BaseModel):
            yield from _options(f"{key}.{name}", table)
        else:
            yield f"{key}.{name}", Setting(_digest(value), name not in changed)


def _digest(*parts: object) -> str:
    text = json.dumps(parts, default=_plain, skipkeys=True)
    return hashlib.sha256(json.dumps(json.loads(text), sort_keys=True).encode()).hexdigest()[:16]


def _plain(value: object) -> Any:
    """The same in every process, which a set's order and an object's address are not."""
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    return to_jsonable_python(value, bytes_mode="hex", fallback=lambda _: None)
