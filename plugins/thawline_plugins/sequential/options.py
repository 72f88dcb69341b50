from typing import Literal, Self

from pydantic import Field, model_validator

from thawline.plugin import Options


class SequentialOptions(Options):
    objective: Literal["next", "masked"] = Field(
        "next",
        description="Predict each next event (SASRec), or events hidden at random (BERT4Rec).",
    )
    width: int = Field(96, ge=8, le=1024, description="The size of item and user vectors.")
    blocks: int = Field(2, ge=1, le=12, description="Transformer blocks.")
    heads: int = Field(2, ge=1, le=16, description="Attention heads. They must divide `width`.")
    window: int = Field(64, ge=2, le=512, description="How many of the latest events are read.")
    dropout: float | None = Field(
        None, ge=0, le=0.9, description="By default, higher where items have fewer events."
    )
    epochs: float | None = Field(
        None,
        gt=0,
        description="The most passes over the log, time permitting. By default, as many as help.",
    )

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide width ({self.width})")
        return self

    @property
    def masked(self) -> bool:
        return self.objective == "masked"
