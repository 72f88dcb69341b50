"""The catalogue and the users, in memory."""

from thawline.state.catalogue import Catalogue
from thawline.state.state import ServingState
from thawline.state.users import User

__all__ = ["Catalogue", "ServingState", "User"]
