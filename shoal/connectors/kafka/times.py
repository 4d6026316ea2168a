"""The times in records, as microseconds since the Unix epoch."""

import time
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from shoal.connectors.kafka.settings import Malformed
from shoal.stream.durations import TIME_LIMIT, UNITS

_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)


def of_values(values: list[Any], unit: str) -> np.ndarray:
    """From numbers in a unit, ISO 8601 texts and dates."""
    kinds = set(map(type, values))
    if kinds <= {int, float}:
        try:
            return of_array(np.array(values, np.int64 if kinds == {int} else np.float64), unit)
        except OverflowError:
            raise Malformed("the time is out of range") from None
    moments = list(map(_read, values))
    dated = np.array([isinstance(moment, datetime) for moment in moments])
    times = np.empty(len(values), np.int64)
    times[dated] = [(m - _EPOCH) // _MICROSECOND for m in moments if isinstance(m, datetime)]
    times[~dated] = of_values([m for m in moments if not isinstance(m, datetime)], unit)
    return times


def of_array(times: np.ndarray, unit: str) -> np.ndarray:
    """From numbers in a unit, or datetime64. Times out of range, and NaN, become TIME_LIMIT."""
    if times.dtype.kind == "M":
        times, unit = times.view(np.int64), np.datetime_data(times.dtype)[0]
    if unit == "ns":
        times, unit = (
            times.astype(np.float64 if times.dtype.kind == "f" else times.dtype.kind + "8") // 1000,
            "us",
        )
    length = UNITS[unit]
    bound = TIME_LIMIT // length
    if len(times) and not -bound < times.min() <= times.max() < bound:
        valid = (-bound < times) & (times < bound)
        return np.where(valid, _scaled(np.where(valid, times, 0), length), TIME_LIMIT)
    return _scaled(times, length)


def latest(written_ms: Any, future: int) -> Any:
    """The first time that is impossible for records with these timestamps.

    A record's timestamp stands for the present, since it replays. Its producer sets it, so it
    counts only up to the clock's time.
    """
    now = time.time_ns() // 1_000_000
    return np.where(written_ms > 0, np.minimum(written_ms, now), now) * 1000 + future


def _read(value: Any) -> int | float | datetime:
    if isinstance(value, str):
        try:
            if value[4:5] != "-":
                return int(value) if value.isdigit() else float(value)
            value = datetime.fromisoformat(value)
        except ValueError:
            try:
                value = datetime.fromisoformat(value)
            except ValueError:
                raise Malformed(
                    f"the time {value[:40]!r} is not a number or an ISO 8601 date"
                ) from None
    if isinstance(value, datetime):
        return value if value.tzinfo else value.replace(tzinfo=UTC)
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=UTC)
    if type(value) in (int, float, Decimal):
        return float(value) if isinstance(value, Decimal) else value
    raise Malformed(f"the time {value!r:.40} is not a number or an ISO 8601 date")


def _scaled(times: np.ndarray, length: int) -> np.ndarray:
    if times.dtype.kind != "f":
        return times.astype(np.int64, copy=False) * length
    whole = np.floor(times)
    return whole.astype(np.int64) * length + np.rint((times - whole) * length).astype(np.int64)
