from typing import Literal

from pydantic import Field

from thawline.plugin import Options


class BlendOptions(Options):
    objective: Literal["interest", "purchases", "value"] = Field(
        "interest",
        description="Aim at any sign of interest, at later purchases, or at their `value`.",
    )
    interest_sources: tuple[str, ...] = Field(
        ("content",),
        description="Sources that answer stated interests. The log holds no requests to learn "
        "their worth from, so their matches get a fixed weight, which is highest for a new user.",
    )
    trend_sources: tuple[str, ...] = Field(
        ("popular",),
        description="Sources that follow the moment, which the timeless networks ignore.",
    )
    spare_sources: bool = Field(
        True, description="Learn which sources add nothing, and ask them only where needed."
    )
