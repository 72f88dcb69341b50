"""Errors whose message is written for the user. Each shell shows them as one line."""


class ThawlineError(Exception):
    pass


class InvalidInput(ThawlineError):
    """A request, row or config key is wrong. The message names it."""


class NotFound(ThawlineError):
    pass


class TooLarge(ThawlineError):
    pass


class Unauthenticated(ThawlineError):
    pass


class PermissionDenied(ThawlineError):
    pass


class Unavailable(ThawlineError):
    """The database cannot be reached. Retrying later is safe."""


class Overloaded(ThawlineError):
    pass


class MissingExtra(ThawlineError):
    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f'{feature} needs an extra: run `pip install ".[{extra}]"` in the Thawline checkout'
        )


def quoted(text: str) -> str:
    """A caller's text, short enough for an error message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
