from pydantic import Field

from thawline.plugin import Options


class MamlOptions(Options):
    steps: int = Field(
        3, ge=0, le=20, description="Gradient steps on a user's events. 0 does not adapt."
    )
    shots: int = Field(10, ge=1, le=100, description="How many of the latest events it adapts to.")
    width: int = Field(64, ge=8, le=1024, description="The size of item and user vectors.")
    epochs: float = Field(10, gt=0, description="The most passes over the tasks, time permitting.")
