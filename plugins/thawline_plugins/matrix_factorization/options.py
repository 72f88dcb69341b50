from pydantic import Field

from thawline.plugin import Options


class MatrixFactorizationOptions(Options):
    factors: int = Field(64, ge=2, le=512, description="The size of user and item vectors.")
    regularization: float = Field(20.0, gt=0, description="Shrinks the vectors.")
    confidence: float = Field(
        10.0, gt=0, description="How much more a click counts than its absence."
    )
    iterations: int = Field(15, ge=1, description="Rounds of ALS, where the time budget allows.")
    history: int = Field(30, ge=1, le=512, description="How many of a user's latest items count.")
    decay: float = Field(0.7, gt=0, le=1, description="An item's weight against the one after it.")
    live_items: int = Field(
        10_000, ge=0, description="How many items may be updated between two fits; 0 for none."
    )
