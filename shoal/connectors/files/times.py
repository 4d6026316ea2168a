"""A column of times, as microseconds since the Unix epoch. Step numbers count as seconds."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.connectors.files.dates import DateReader
from shoal.connectors.files.values import as_arrow, cast_or_none, read_numbers, refuse_unless
from shoal.errors import ShoalError
from shoal.stream.durations import DAY, SECOND, TIME_LIMIT, from_local, parse_zone

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
UNITS = (*PER_SECOND, "spreadsheet")
DATE_ORDERS = ("dmy", "mdy")
# Numbers are Unix times in the unit that puts them in the years 1973 to 2128.
_EPOCH = (10**8, 5 * 10**9)
# One that is then this many times too large or too small is in another unit than the rest.
_STRAY = 20
# Whole numbers are dates like 20240131 or 20240131093000 if they are real ones in these years.
_COMPACT_YEARS = (1900, 2100)
# Spreadsheets count days. This is their 1 January 1970, and these their years 2000 to 2050.
_SERIAL_EPOCH = 25_569
_SERIAL_YEARS = (36_526, 54_789)
_CLOCK = re.compile(r"(?i)\s*\d\d?:\d\d(:\d\d([.,]\d+)?)? *([ap]m)?\s*")


class TimeReader:
    """Reads the times of one file. The first chunk settles what its numbers and dates mean."""

    def __init__(
        self, unit: str | None = None, date_order: str | None = None, timezone: str | None = None
    ) -> None:
        if unit not in (None, *UNITS):
            raise ShoalError(f"time_unit must be one of {', '.join(UNITS)}, not {unit!r}")
        if date_order not in (None, *DATE_ORDERS):
            raise ShoalError(f"date_order must be 'dmy' or 'mdy', not {date_order!r}")
        self.zone = parse_zone(timezone)
        """Of the dates that name none. None is UTC."""
        self.steps = False
        """Whether the times are numbers that nothing gives a unit."""
        self._dates = DateReader(date_order)
        self._unit = unit
        """One of `UNITS`, or "date"."""
        self._bounds = (-TIME_LIMIT / SECOND, TIME_LIMIT / SECOND)

    def read(self, column: Any, dates: Any = None, name: Any = None) -> np.ndarray:
        """The times in a column of this name, as int64. Times of day take their `dates`, if any."""
        cells = as_arrow(column)
        if len(cells) == 0:
            return np.empty(0, np.int64)
        if cells.null_count:
            refuse_unless(np.asarray(cells.is_valid()), cells, "time", "")
        if pa.types.is_time(cells.type) or _CLOCK.fullmatch(str(cells[0])):
            return self._read_clocks(cells.cast(pa.string()), dates)
        if pa.types.is_temporal(cells.type):
            return self._from_temporal(cells)
        if str(cells[0]).startswith(("<[", "[")):
            refuse_unless(
                [False],
                cells,
                "time",
                "is a list of times. Give each its own row, or export GEXF from Gephi",
            )
        if self._unit != "date":
            times = _numbers(cells)
            self._unit = self._unit or self._find_unit(times, cells, name)
            if self._unit == "spreadsheet":  # their ten or so decimals are good to a millisecond
                times = np.rint((times - _SERIAL_EPOCH) * (DAY / 1000))
                return from_local(self._read_numbers(times, cells, 1000), self.zone)
            if self._unit != "date":
                return self._read_numbers(times, cells, PER_SECOND[self._unit])
        return self._read_dates(cells.cast(pa.string()))

    def _read_clocks(self, cells: pa.Array, dates: Any) -> np.ndarray:
        if dates is not None:
            days = pc.replace_substring_regex(
                as_arrow(dates).cast(pa.string()), r" 00:00:00\S*$", ""
            )
            return self._read_dates(pc.binary_join_element_wise(days.fill_null(""), cells, " "))
        seconds, _ = self._dates.read(pc.binary_join_element_wise("1970-01-01", cells, " "))
        refuse_unless(np.isfinite(seconds), cells, "time", "is not a time of day, as others are")
        times = _in_microseconds(seconds, 1)
        back = np.diff(times, prepend=times[0])
        if np.all(back[back < 0] < -DAY // 2):  # rows in order, but for a new day
            refuse_unless(back >= 0, cells, "time", "seems to be past midnight. Add a date column")
        return times

    def _find_unit(self, times: np.ndarray, cells: pa.Array, name: Any) -> str:
        known = times[np.isfinite(times)]
        if 2 * known.size < times.size:
            return "date" if cells.type == pa.string() else "s"
        low, high = known.min(), known.max()
        for scale in (10**4, 10**10):
            dated = _COMPACT_YEARS[0] * scale <= low and high < _COMPACT_YEARS[1] * scale
            if dated and np.isfinite(self._dates.read(cells.cast(pa.string()))[0]).all():
                return "date"
        dated = bool(re.search("(?i)date|day", str(name)))
        if _SERIAL_YEARS[0] <= low and high < _SERIAL_YEARS[1]:
            advice = (
                "may be seconds or a spreadsheet's date. "
                "Add --time-unit s or --time-unit spreadsheet"
            )
            refuse_unless(~((times % 1 > 0) | dated), cells, "time", advice)
        middle = np.median(known[:: len(known) // 1000 + 1])
        for unit, per_second in PER_SECOND.items():
            if _EPOCH[0] <= middle / per_second < _EPOCH[1]:
                least = self._bounds[0] if unit == "s" else _EPOCH[0] / _STRAY
                self._bounds = (least, _EPOCH[1] * _STRAY)
                return unit
        self.steps = abs(middle) < _EPOCH[0]
        return "s"

    def _read_numbers(self, times: np.ndarray, cells: pa.Array, per_second: int) -> np.ndarray:
        low, high = (bound * per_second for bound in self._bounds)
        if not (low < times.min() and times.max() < high):
            refuse_unless(np.isfinite(times), cells, "time", "is not a number, as the others are")
            advice = f"is out of range for a time in {self._unit}. See --time-unit"
            refuse_unless((low < times) & (times < high), cells, "time", advice)
        return _in_microseconds(times, per_second)

    def _read_dates(self, cells: pa.Array) -> np.ndarray:
        for zone in (None, "UTC"):
            if (stamps := cast_or_none(cells, pa.timestamp("us", zone))) is not None:
                return self._from_temporal(stamps)
        times, local = self._dates.read(cells)
        order = f" in the order {self._dates.order}" if self._dates.order else ""
        advice = f"is neither a number nor a date{order}, such as 2024-01-31 09:30:00+01:00"
        refuse_unless(np.isfinite(times), cells, "time", advice)
        times = _in_microseconds(times, 1)
        return np.where(local, from_local(times, self.zone), times)

    def _from_temporal(self, cells: pa.Array) -> np.ndarray:
        if pa.types.is_date(cells.type):
            cells = cells.cast(pa.timestamp("ms"))
        times = _in_microseconds(cells.cast(pa.int64()).to_numpy(), PER_SECOND[cells.type.unit])
        return times if getattr(cells.type, "tz", "a length") else from_local(times, self.zone)


def _numbers(cells: pa.Array) -> np.ndarray:
    exact = cells.type == pa.string() or pa.types.is_integer(cells.type)
    whole = cast_or_none(cells, pa.int64()) if exact else None
    return read_numbers(cells) if whole is None else whole.to_numpy()


def _in_microseconds(times: np.ndarray, per_second: int) -> np.ndarray:
    if times.dtype != np.int64:
        return np.rint(times * (SECOND / per_second)).astype(np.int64)
    return (
        times * (SECOND // per_second) if per_second <= SECOND else times // (per_second // SECOND)
    )
