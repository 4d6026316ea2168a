"""Lengths and moments of time. Inside the stream, both are whole microseconds."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from shoal.errors import ShoalError

SECOND = 1_000_000
DAY = 86_400 * SECOND
# The mean month of the Gregorian calendar.
MONTH = 2_629_746 * SECOND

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
_MONTHS = {"mo": 1, "month": 1, "q": 3, "quarter": 3, "y": 12, "yr": 12, "year": 12}
_EPOCH = datetime(1970, 1, 1)
# The epoch was a Thursday, and the first Monday came this much later.
_MONDAY = 4 * DAY
# Clocks change on the quarter hour.
_CLOCK_STEP = 900 * SECOND
_NUMBER = r"\d+\.?\d*|\.\d+"
_TERM = re.compile(rf"\s*({_NUMBER})\s*([a-z]+)")


def parse_duration(duration: str | float | timedelta) -> int:
    """The microseconds in "20s", "1h30m", "2 days", a timedelta or a number of seconds.

    >>> parse_duration("1m 30s"), parse_duration(0.5)
    (90000000, 500000)
    """
    if isinstance(duration, timedelta):
        duration = duration.total_seconds()
    if isinstance(duration, str) and (count := re.fullmatch(r"\s*([\d.]+)\s*MS?\s*", duration)):
        raise ShoalError(
            f"the duration {duration!r} is ambiguous: write {count[1]}mo for calendar months, "
            f"{count[1]}m for minutes or {count[1]}ms for milliseconds"
        )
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


def parse_zone(name: str | None) -> ZoneInfo | None:
    """The time zone of a name such as Europe/Paris."""
    try:
        return None if name is None else ZoneInfo(str(name))
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise ShoalError(f"{name!r} is not a time zone: write one like Europe/Paris") from None


def from_local(times: np.ndarray, zone: ZoneInfo | None) -> np.ndarray:
    """Readings of a zone's clocks as moments. An hour that comes twice is the first."""
    if zone is None:
        return times
    steps, rows = np.unique(times // _CLOCK_STEP * _CLOCK_STEP, return_inverse=True)
    try:
        clocks = [_EPOCH + timedelta(microseconds=step) for step in steps.tolist()]
    except OverflowError:
        raise ShoalError("with a time zone, times must lie in the years 1 to 9999") from None
    offsets = np.array([zone.utcoffset(clock) for clock in clocks], "timedelta64[us]")
    return times - offsets.astype(np.int64)[rows]


@dataclass(frozen=True)
class Window:
    """A way to cut time into numbered windows: by one length, or by the calendar."""

    length: int
    """In microseconds. For calendar months, it is their mean."""
    monthly: bool = False
    zone: ZoneInfo | None = None
    """Where days, weeks and months start at midnight. Weeks then start on Monday."""

    def __str__(self) -> str:
        if not self.monthly:
            return format_duration(self.length)
        unit = next(unit for unit in ("y", "q", "mo") if self.length % (_MONTHS[unit] * MONTH) == 0)
        return f"{self.length // MONTH // _MONTHS[unit]}{unit}"

    @property
    def regular(self) -> bool:
        """Whether window n simply starts at n times the length."""
        return not self.monthly and (self.zone is None or self.length % DAY != 0)

    def numbers(self, times: np.ndarray) -> np.ndarray:
        """The number of the window that each time falls in."""
        rough = times // self.length
        if self.regular:
            return rough
        near = np.unique(np.unique(rough)[:, None] + np.arange(-1, 2))
        return near[np.searchsorted(self._starts(near), times, "right") - 1]

    def start(self, number: int) -> int:
        """When a window starts."""
        return number * self.length if self.regular else int(self._starts(np.array([number]))[0])

    def _starts(self, numbers: np.ndarray) -> np.ndarray:
        if self.monthly:
            months = (numbers * (self.length // MONTH)).astype("datetime64[M]")
            return from_local(months.astype("datetime64[us]").astype(np.int64), self.zone)
        weekly = self.length % UNITS["w"] == 0
        return from_local(numbers * self.length + weekly * _MONDAY, self.zone)


def parse_window(window: str | float | timedelta, timezone: str | None = None) -> Window:
    """A duration, or a number of calendar months, quarters or years.

    >>> str(parse_window("3 months")), parse_window("1y").start(1) == 365 * DAY
    ('1q', True)
    """
    found = re.fullmatch(r"\s*([1-9]\d{0,3})?\s*([a-z]+?)s?\s*", str(window).lower())
    if found and found[2] in _MONTHS:
        return Window(int(found[1] or 1) * _MONTHS[found[2]] * MONTH, True, parse_zone(timezone))
    return Window(parse_duration(window), False, parse_zone(timezone))
