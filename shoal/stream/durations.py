"""Lengths and moments of time. Inside the stream, both are whole microseconds."""

import re
from datetime import timedelta
from decimal import Decimal

from shoal.errors import ShoalError

SECOND = 1_000_000

# Times and lengths stay below this, so that the sum of two still fits in an int64.
TIME_LIMIT = 2**62

UNITS = {
    "w": 604_800 * SECOND,
    "d": 86_400 * SECOND,
    "h": 3_600 * SECOND,
    "m": 60 * SECOND,
    "s": SECOND,
    "ms": 1_000,
    "us": 1,
}
_SPELLINGS = {
    **{unit: unit for unit in UNITS},
    **{word + plural: word[0] for word in ("week", "day", "hour", "hr") for plural in ("", "s")},
    **{
        word + plural: word[0]
        for word in ("minute", "min", "second", "sec")
        for plural in ("", "s")
    },
}
_NUMBER = r"\d+\.?\d*|\.\d+"
_TERM = re.compile(rf"\s*({_NUMBER})\s*([a-z]+)")


def parse_duration(duration: str | float | timedelta) -> int:
    """The microseconds in "20s", "1h30m", "2 days", a timedelta or a number of seconds.

    >>> parse_duration("1m 30s"), parse_duration(0.5)
    (90000000, 500000)
    """
    if isinstance(duration, timedelta):
        duration = duration.total_seconds()
    text = duration.strip().lower() if isinstance(duration, str) else f"{duration:f}"
    if re.fullmatch(_NUMBER, text):
        text += "s"
    terms = _TERM.findall(text)
    if not terms or _TERM.sub("", text) or any(unit not in _SPELLINGS for _, unit in terms):
        raise ShoalError(f"{duration!r} is not a duration: write one like 500ms, 20s, 5m, 1h or 7d")
    total = round(sum(Decimal(number) * UNITS[_SPELLINGS[unit]] for number, unit in terms))
    if not 0 < total < TIME_LIMIT:
        raise ShoalError(f"the duration {duration!r} must lie between 1us and 100,000 years")
    return total


def format_duration(microseconds: int) -> str:
    """A length in the largest unit that divides it.

    >>> format_duration(90_000_000)
    '90s'
    """
    unit = next(unit for unit, length in UNITS.items() if microseconds % length == 0)
    return f"{microseconds // UNITS[unit]}{unit}"


def to_seconds(microseconds: int) -> int | float:
    """Seconds, as an integer when they are whole."""
    return microseconds / SECOND if microseconds % SECOND else microseconds // SECOND
