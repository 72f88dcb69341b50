"""What items are about: their words and their vectors."""

from thawline.state.content.index import ContentIndex

__all__ = ["ContentIndex"]
