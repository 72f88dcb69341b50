"""What a language model makes of a stated interest."""

from hashlib import blake2b
from typing import NamedTuple


class Reading(NamedTuple):
    seek: tuple[str, ...] = ()
    """Keywords of the items that suit it, the most telling first."""
    avoid: tuple[str, ...] = ()


def interest_digest(text: str) -> str:
    """Equal for interests that differ only in case, spacing or a full stop."""
    plain = " ".join(text.casefold().split()).rstrip(" .!。！")
    return blake2b(plain.encode(), digest_size=16).hexdigest()
