"""How items' content becomes vectors."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from thawline.config.base import Settings


class ContentSettings(Settings):
    encoder: str = ""
    """A Hugging Face model with ONNX files, or its folder. Empty is the built-in word encoder."""
    image_folder: Path | None = None
    """With a CLIP encoder, the folder that `image_uri`s are read from. Nothing outside it is."""
    dimensions: int | None = Field(None, ge=16, le=4096)
    """The size of vectors: by default the encoder's, or 256. Longer embeddings are folded to it."""

    @model_validator(mode="after")
    def _images_need_an_encoder(self) -> Self:
        if self.image_folder and not self.encoder:
            raise ValueError("image_folder needs a CLIP model as the `encoder`")
        return self
