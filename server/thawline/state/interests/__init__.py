"""Users' interests, and how they change."""

from thawline.state.interests.interests import Interests

__all__ = ["Interests"]
