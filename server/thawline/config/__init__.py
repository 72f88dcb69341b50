"""The settings, and how a file of them is read."""

from thawline.config.loading import DEFAULT_FILE, decode, default_text, load, parse, recipe_text
from thawline.config.placements import Placement, Route
from thawline.config.root import Config, PluginSpec
from thawline.config.rules import Rule

__all__ = [
    "DEFAULT_FILE",
    "Config",
    "Placement",
    "PluginSpec",
    "Route",
    "Rule",
    "decode",
    "default_text",
    "load",
    "parse",
    "recipe_text",
]
