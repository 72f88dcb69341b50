"""How items' content becomes vectors."""

from pathlib import Path
from typing import Self

import Stemmer
from pydantic import Field, field_validator, model_validator

from thawline.config.base import Settings


class ContentSettings(Settings):
    language: str = "english"
    """The Snowball stemmer and stop words for text in the Latin alphabet, such as `german`."""
    encoder: str = ""
    """A Hugging Face model with ONNX files, or its folder. Empty is the built-in word encoder."""
    image_folder: Path | None = None
    """With a CLIP encoder, the folder that `image_uri`s are read from. Nothing outside it is."""
    dimensions: int | None = Field(None, ge=16, le=4096)
    """The size of vectors: by default the encoder's, or 256. Longer embeddings are folded to it."""

    @field_validator("language")
    @classmethod
    def _has_a_stemmer(cls, language: str) -> str:
        if language not in Stemmer.algorithms():
            raise ValueError(f"must be one of {', '.join(Stemmer.algorithms())}")
        return language

    @model_validator(mode="after")
    def _images_need_an_encoder(self) -> Self:
        if self.image_folder and not self.encoder:
            raise ValueError("image_folder needs a CLIP model as the `encoder`")
        return self
