"""Items that the most similar users chose."""

from thawline_plugins.user_cf.strategy import UserCF

__all__ = ["UserCF"]
