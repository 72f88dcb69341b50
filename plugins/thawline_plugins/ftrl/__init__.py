"""A click model that learns from every impression and click."""

from thawline_plugins.ftrl.strategy import Ftrl

__all__ = ["Ftrl"]
