from typing import Annotated, Literal

from cyclopts import Parameter

from thawline.cli.shared import ConfigPath, console
from thawline.domain.errors import InvalidInput

Trade = Annotated[Literal["shop", "news", "video"] | None, Parameter(name="--for")]


def init(*, trade: Trade = None, config: ConfigPath = None) -> None:
    """Write a commented config: the defaults, or the placements for a trade.

    Parameters
    ----------
    trade
        The kind of site. Its file holds only what differs from the defaults.
    """
    from thawline.config import DEFAULT_FILE, default_text, parse, recipe_text

    path, text = config or DEFAULT_FILE, recipe_text(trade) if trade else default_text()
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}") from None
    console.print(f"Wrote {path}, with the placements {', '.join(parse(text).placements)}")
