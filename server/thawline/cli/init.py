from thawline.cli.shared import ConfigPath, console
from thawline.domain.errors import InvalidInput


def init(*, config: ConfigPath = None) -> None:
    """Write the default config, commented."""
    from thawline.config import DEFAULT_FILE, default_text

    path = config or DEFAULT_FILE
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(default_text())
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}") from None
    console.print(f"Wrote {path}")
