"""What an experiment's variants serve, as digests by config key, so that a change can be named."""

import hashlib
import json
from typing import Any

from pydantic_core import to_jsonable_python

from thawline.config import Config, Placement
from thawline.config.llm import LlmClientSettings
from thawline.config.variants import RANKING_KEYS, enrols, thresholds
from thawline.pipeline import registry
from thawline.plugin import LlmOptions

_LLM_LIMITS = LlmClientSettings.model_fields.keys() - {"model", "base_url", "about", "parameters"}


def treatments(config: Config, name: str, outer: tuple[str, ...] = ()) -> dict[str, str]:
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
        found[f"{key}, in the variant {variant.name}"] = _digest(
            routes, placement.fallback, placement.rerank, own
        )
        strategies = [use for _, use in routes if use] + [*placement.fallback]
        plugins |= {*config.with_sources(strategies), *placement.rerank}
        for inner, each in config.unshipped_experiments.items():
            if (
                experiment.kind == "ab"
                and variant.redirect == each.placement != experiment.placement
            ):
                nested = {} if inner in outer else treatments(config, inner, (*outer, name))
                found[f"experiments.{inner}"] = _digest(nested)
    for plugin in sorted(plugins):
        table = "strategies" if plugin in config.strategies else "rerankers"
        found[f"{table}.{plugin}"] = _plugin_digest(config, plugin)
    return found


def _tested_routes(placement: Placement, variants: list[Placement]) -> list[tuple[int, str]]:
    """Each number of interactions from which the strategy is another, or is not under test."""
    routes = [(0, "")]
    for least in 0, *thresholds(variants):
        use = placement.route(least).use if enrols(variants, least) else ""
        if use != routes[-1][1]:
            routes.append((least, use))
    return routes


def _plugin_digest(config: Config, name: str) -> str:
    """With its defaults and its state's format, which an upgrade may change."""
    spec = config.strategies.get(name) or config.rerankers[name]
    plugin, options = registry.resolve(config, name)
    stated = options.model_dump(exclude=_LLM_LIMITS if isinstance(options, LlmOptions) else None)
    return _digest(spec.plugin, spec.sources, stated, plugin.state_version)


def _digest(*parts: object) -> str:
    text = json.dumps(parts, default=_plain, skipkeys=True)
    return hashlib.sha256(json.dumps(json.loads(text), sort_keys=True).encode()).hexdigest()[:16]


def _plain(value: object) -> Any:
    """The same in every process, which a set's order and an object's address are not."""
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    return to_jsonable_python(value, bytes_mode="hex", fallback=lambda _: None)
