"""The one exception that users are meant to see, and the check that most often raises it."""

from numbers import Integral
from typing import Any


class ShoalError(ValueError):
    """A bad call, input or setting. The message names the cause; commands print it alone."""


class Interrupted(ShoalError):
    """A failure that may pass, such as a broker that is down. The daemon resumes after it."""


def is_whole(value: Any) -> bool:
    """Whether a value is an integer of any type, but not a bool."""
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def whole(name: str, value: Any, least: int = 1, most: int | None = None) -> int:
    """`value` as an int within these bounds, or a refusal that names it."""
    if not is_whole(value) or value < least:
        raise ShoalError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if most is not None and value > most:
        raise ShoalError(f"{name} must be at most {most}, not {value}")
    return int(value)
