"""How items' content becomes vectors."""

from pydantic import Field

from thawline.config.base import Settings


class ContentSettings(Settings):
    dimensions: int = Field(256, ge=16, le=4096)
    """The size of content vectors. Longer embeddings are folded to it, which blurs them a little."""
