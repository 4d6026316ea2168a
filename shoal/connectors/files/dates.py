"""Dates as people write them, in seconds since the Unix epoch."""

import re
from email.utils import parsedate_to_datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.state.columns import BadValue

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
_DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    rf"(?P<a>\d{{1,4}}|{_MONTH})[-/. ]+(?P<b>\d{{1,2}}|{_MONTH})[-/., ]+(?P<c>\d{{1,4}})"
    r"(?:[t ,:_]+(?P<hour>\d{1,2}):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,6})\d*)?)? *(?P<half>am|pm)?"
    r" *(?P<zone>(?:z|utc?|gmt)?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
    r"(?: utc)?))?$"
)
# Other spellings, and their like in `_DATE`.
_COMPACT = [
    (r"(\d{4}|gmt|utc?) +\(.*\)$", r"\1"),
    (r"^(?:[a-z]{3} )?([a-z]{3} +\d\d?) ([\d:]{5,8}(?: [-+]\d{4})?) (\d{4})", r"\1 \3 \2"),
    (r"^(\d{4}-\d\d)$", r"\1-01"),
    (r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3"),
    (r"^(\d{4})(\d\d)(\d\d)t?(\d\d)(\d\d)(\d\d)", r"\1-\2-\3 \4:\5:\6"),
]
# Two-digit years from this one on are 19xx, as in POSIX.
_PIVOT = 69


def is_date(cell: str) -> bool:
    """Whether a cell is written as a date."""
    return re.match(_DATE, re.sub(r" \(.*\)$", "", cell.lower())) is not None


class DateReader:
    """Reads the dates of one file. `order`, "dmy" or "mdy", is settled by the first that tell."""

    def __init__(self, order: str | None = None) -> None:
        self.order = order

    def read(self, cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Seconds as float64, with NaN for what is no date, and a mask of those without a zone."""
        coded = cells.dictionary_encode(null_encoding="encode")
        rows = coded.indices.to_numpy()
        text = pc.utf8_lower(pc.utf8_trim_whitespace(coded.dictionary))
        for pattern, spelt in _COMPACT:
            text = pc.replace_substring_regex(text, pattern, spelt)
        found = pc.extract_regex(text, _DATE)
        parts = {
            field.name: part.fill_null("")
            for field, part in zip(found.type, found.flatten(), strict=True)
        }
        days = self._days(parts, cells, rows)
        seconds, local = days * 86400 + _time_of_day(parts), _lengths(parts["zone"]) == 0
        for place in np.flatnonzero(np.isnan(seconds)):
            seconds[place], local[place] = _mail_date(coded.dictionary[place].as_py()), False
            if np.isnan(seconds[place]):
                break
        return seconds[rows], local[rows]

    def _days(self, parts: dict[str, pa.Array], cells: pa.Array, rows: np.ndarray) -> np.ndarray:
        a, b, c = (_numbers(parts[name]) for name in "abc")
        year_first = (_lengths(parts["a"]) == 4) & ~_is_word(parts["a"])
        month_first = _is_word(parts["a"])
        open_order = ~year_first & ~month_first & ~_is_word(parts["b"]) & (a > 0)
        if open_order.any() and self.order is None:
            if (open_order & (a > 12)).any() or (open_order & (b > 12)).any():
                self.order = "dmy" if (open_order & (a > 12)).any() else "mdy"
            elif (unclear := open_order & (a != b)).any():
                row = int(np.argmax(unclear[rows]))
                raise BadValue(
                    row,
                    f"the day and the month of {cells[row].as_py()!r} are ambiguous. "
                    "Add --date-order dmy or --date-order mdy",
                )
        month_first |= open_order & (self.order == "mdy")
        year = np.where(year_first, a, c)
        year = np.where(year < 100, year + np.where(year < _PIVOT, 2000, 1900), year)
        month = np.where(month_first, a, b)
        day = np.where(year_first, c, np.where(month_first, b, a))
        months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
        dates = months.astype("datetime64[D]") + (day - 1)
        real = (month >= 1) & (month <= 12) & (dates.astype("datetime64[M]") == months)
        real &= year_first | np.isin(_lengths(parts["c"]), (2, 4))
        return np.where(real, dates.astype(np.int64), np.nan)


def _mail_date(cell: str) -> float:
    """A date with one of the names that mail has for a zone, such as PST."""
    try:
        moment = parsedate_to_datetime(cell)
    except ValueError, OverflowError:
        return np.nan
    return moment.timestamp() if moment.tzinfo else np.nan


def _time_of_day(parts: dict[str, pa.Array]) -> np.ndarray:
    hour, minute, second, fraction, hours, minutes = (
        _numbers(parts[name])
        for name in ("hour", "minute", "second", "fraction", "hours", "minutes")
    )
    real = (hour <= 24) & (minute < 60) & (second <= 60)
    afternoon, west = (
        np.asarray(pc.equal(parts[name], value)) for name, value in (("half", "pm"), ("sign", "-"))
    )
    hour = np.where(_lengths(parts["half"]) > 0, hour % 12 + 12 * afternoon, hour)
    offset = np.where(west, -1, 1) * (hours * 3600 + minutes * 60)
    seconds = hour * 3600 + minute * 60 + second + fraction / 10.0 ** _lengths(parts["fraction"])
    return np.where(real, seconds - offset, np.nan)


def _lengths(part: pa.Array) -> np.ndarray:
    return pc.binary_length(part).to_numpy()


def _is_word(part: pa.Array) -> np.ndarray:
    return np.asarray(pc.ascii_is_alpha(part))


def _numbers(part: pa.Array) -> np.ndarray:
    """Digits as their value, a month's name as its number, and nothing as 0."""
    digits = pc.if_else(pc.ascii_is_decimal(part), part, "0").cast(pa.int64()).to_numpy()
    if not _is_word(part).any():
        return digits
    months = pc.index_in(pc.utf8_slice_codeunits(part, 0, 3), pa.array(_MONTHS))
    return digits + months.fill_null(-1).to_numpy() + 1
