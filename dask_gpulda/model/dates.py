"""The conventions by which dates are written, and what a column's values are under each.

A date is the day on its writer's own calendar, so times and zones are dropped unread.
"""

from __future__ import annotations

import re
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from dateutil import parser

from dask_gpulda.errors import InputError

#: How exactly a value gives its date: "2024-03" has the precision of a month.
PRECISIONS = ("day", "month", "quarter", "year")
_DAY, _MONTH, _QUARTER, _YEAR = range(len(PRECISIONS))

#: For dates such as 01/02/03: which of the numbers are the year, the month and the day.
ORDERS = {"day first": (2, 1, 0), "month first": (2, 0, 1), "year first": (0, 1, 2)}
#: How many of each unit make a second.
UNIX_UNITS = {
    "Unix seconds": 1,
    "Unix milliseconds": 1e3,
    "Unix microseconds": 1e6,
    "Unix nanoseconds": 1e9,
}
#: Of conventions that read as many values, the earlier holds. A `date_format` is one too.
CONVENTIONS = (*ORDERS, "decimal years", "Excel days", *UNIX_UNITS)

#: What people and other programs write for a missing number or date.
_MISSING = ["", "-", "--", "?", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null"]
_MISSING += ["none", "nil", "\\n", "missing", "unknown", "undated", "n.d."]
# Databases hold these in place of no date.
_MISSING += ["0000-00-00", "0001-01-01", "9999-12-31"]

_CLOCK = r"[T\s]\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?"
#: A time and all that follows it, but for a year that comes last, as in C's `asctime`.
_TIME = r"^([^:]{6,}?)[T\s,:_]+(?:at |@ |- )?\d\d?:\d\d.*?(\s[12]\d{3})?$"
_COMPACT_TIME = r"^(\d{8})[T\s_]\d\d.*$"
_YEAR_MONTH_DAY = re.compile(r"(\d{4})[-/.\s年년]+(\d\d?)(?:[-/.\s月월]+(\d\d?)(?:\D.*)?|[.月월]?)")
_QUARTER_OF_YEAR = re.compile(r"(?:(\d{4})[-\s]?)?Q([1-4])(?:[-/\s]?(\d{4}))?", re.IGNORECASE)
_MONTH_OF_YEAR = re.compile(r"(\d\d?)[-/.](\d{4})")
_THREE_NUMBERS = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)(?:\s.*)?")

_NO_DAY = np.datetime64("NaT", "D")
_UNREADABLE = (0, 0, 0, _DAY)


class Dates(NamedTuple):
    #: The first day that each value can mean, or NaT.
    days: np.ndarray
    #: Places in `PRECISIONS`.
    precisions: np.ndarray


class DistinctValues:
    """A column as its distinct `values`, each of which is read only once."""

    def __init__(self, column: pd.Series, date_format: str | None) -> None:
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = pd.Series(np.asarray(column))
        self._date_format = date_format
        if column.dtype.kind == "M":
            column = on_own_clock(column).dt.normalize()
        elif column.dtype.kind not in "iuf" or date_format is not None:
            column = _text(column, keep_time=date_format is not None)
        #: For each row, its place in `values`, or -1 if it is missing.
        self.codes, self.values = pd.factorize(column)

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each value as a number, or NaN."""
        if self.values.dtype.kind == "M":
            return np.full(len(self.values), np.nan)
        numbers = pd.to_numeric(self.values, errors="coerce").to_numpy(float, na_value=np.nan)
        return np.where(np.isfinite(numbers), numbers, np.nan)

    def dates(self, convention: str) -> Dates:
        """Each value under one of `CONVENTIONS`, or under the date format if there is one."""
        if self.values.dtype.kind == "M":
            return _exact(self.values.to_numpy())
        if self._date_format is not None:
            return _formatted(self.values, self._date_format)
        if convention in ORDERS:
            parts = _digits(self.numbers)
            words = np.isnan(self.numbers)
            parts[words] = self._written[:, list(ORDERS).index(convention)]
            return _from_parts(parts)
        if convention == "decimal years":
            return _decimal_years(self.numbers)
        if convention == "Excel days":  # From 1927 to 2119, which no year or Unix time is like.
            fits = (self.numbers >= 10_000) & (self.numbers < 80_000)
            return _days_after("1899-12-30", self.numbers, fits)
        seconds = self.numbers / UNIX_UNITS[convention]
        fits = (np.abs(seconds) >= 1e5) & (np.abs(seconds) < 1e10)
        return _days_after("1970-01-01", seconds / 86_400, fits)

    def by_row(self, for_values: np.ndarray, missing: object) -> np.ndarray:
        """Something of each value, spread over the column's rows."""
        return np.append(for_values, np.array([missing], for_values.dtype))[self.codes]

    @cached_property
    def _written(self) -> np.ndarray:
        """The values that are not numbers, by `ORDERS`, by year, month, day and precision."""
        parts = [_in_each_order(str(text)) for text in self.values[np.isnan(self.numbers)]]
        return np.array(parts, np.int64).reshape(-1, len(ORDERS), 4)


def is_missing(text: pd.Series) -> pd.Series:
    return text.str.lower().isin(_MISSING)


def on_own_clock(moments: pd.Series) -> pd.Series:
    """Timestamps without their zone, and with NaT for the years that stand for no date."""
    # pandas would convert Arrow's timestamps one at a time.
    moments = pa.array(moments).to_pandas(date_as_object=False).dt.tz_localize(None)
    return moments.mask(moments.dt.year.isin([1, 9999]))


def parsed(texts: Any, date_format: str) -> pd.DatetimeIndex:
    """Each text's time on its writer's clock, or NaT."""
    try:
        if re.search("%[zZ]", date_format):  # One array cannot hold several zones.
            each = (pd.to_datetime(text, format=date_format, errors="coerce") for text in texts)
            return pd.DatetimeIndex([moment.tz_localize(None) for moment in each])
        return pd.DatetimeIndex(pd.to_datetime(texts, format=date_format, errors="coerce"))
    except (TypeError, ValueError, re.error) as error:
        raise InputError(f"date_format {date_format!r} cannot be used: {error}") from None


def _text(column: pd.Series, keep_time: bool) -> pd.Series:
    if column.dtype.kind == "f":
        column = column.convert_dtypes()  # A column of years with a gap is read as floats.
    text = column.astype("string[pyarrow]").str.strip()
    if not keep_time:
        # With one time of day, few distinct values are left for the patterns that are slow.
        codes, distinct = pd.factorize(text.str.replace(_CLOCK, " 0:00", regex=True))
        distinct = distinct.str.replace(_TIME, r"\1\2", regex=True)
        distinct = distinct.str.replace(_COMPACT_TIME, r"\1", regex=True)
        text = pd.Series(distinct.array.take(codes, allow_fill=True))
    return text.mask(is_missing(text))


def _exact(moments: np.ndarray) -> Dates:
    return Dates(moments.astype("M8[D]"), np.full(len(moments), _DAY))


def _days_after(epoch: str, days: np.ndarray, fits: np.ndarray) -> Dates:
    whole_days = np.floor(np.where(fits, days, 0)).astype(np.int64)
    return _exact(np.where(fits, np.datetime64(epoch) + whole_days, _NO_DAY))


def _from_parts(parts: np.ndarray) -> Dates:
    """From rows of year, month, day and precision. Those that no calendar has are NaT."""
    years, months, days, precisions = parts.T
    month = ((years - 1970) * 12 + months - 1).astype("M8[M]")
    day = month.astype("M8[D]") + (days - 1)
    real = (years > 0) & (months >= 1) & (months <= 12) & (day.astype("M8[M]") == month)
    return Dates(np.where(real, day, _NO_DAY), precisions)


def _digits(numbers: np.ndarray) -> np.ndarray:
    """The parts of 2024, 202401, 2024.01 and 20240131, which may go on with a time."""
    parts = np.zeros((len(numbers), 4), np.int64)
    # The factor and the addend that give eight digits, the precision, and the years that it can
    # have. Those are few where a Unix time could have as many digits.
    forms: list[tuple[float, int, int, int, int]] = [
        (10_000, 101, _YEAR, 1000, 3000),
        (100, 1, _MONTH, 1900, 2100),
        (1, 0, _DAY, 1000, 3000),
        *((10.0**-time_digits, 0, _DAY, 1900, 2100) for time_digits in (2, 4, 6)),
    ]
    hundredths = np.round(numbers * 100, 6)
    has_month = (numbers >= 1900) & (numbers < 2100) & (numbers % 1 > 0)
    numbers = np.where(has_month, hundredths, numbers)
    for scale, first_day, precision, first_year, end_year in forms:
        digits = np.floor(np.round(numbers * scale, 6)) + first_day
        fits = (numbers % 1 == 0) & (digits >= first_year * 10_000) & (digits < end_year * 10_000)
        year, month_and_day = np.divmod(digits[fits], 10_000)
        parts[fits, :3] = np.column_stack([year, *np.divmod(month_and_day, 100)])
        parts[fits, 3] = precision
    return parts


def _decimal_years(numbers: np.ndarray) -> Dates:
    fits = (numbers >= 1000) & (numbers < 3000)
    # 2024.083 is how February is written to three places.
    months, fraction = np.divmod((np.where(fits, numbers, 0) - 1970) * 12 + 0.01, 1)
    first_days = months.astype(np.int64).astype("M8[M]").astype("M8[D]")
    return _exact(np.where(fits, first_days + (fraction * 28).astype(np.int64), _NO_DAY))


def _in_each_order(text: str) -> list[tuple[int, int, int, int]]:
    three = _THREE_NUMBERS.fullmatch(text)
    if three is None:
        return [_unambiguous(text)] * len(ORDERS)
    readings = []
    for places in ORDERS.values():
        year, month, day = (three[place + 1] for place in places)
        readings.append((_full_year(int(year)), int(month), int(day), _DAY))
        if len(year) == 1:
            readings[-1] = _UNREADABLE
    return readings


def _full_year(year: int) -> int:
    """Two digits are a year from 1969 to 2068, as in POSIX."""
    return year if year > 99 else year + (1900 if year >= 69 else 2000)


class _EnglishDates(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return _full_year(year)  # dateutil's own century depends on today's date.


_ENGLISH = _EnglishDates(dayfirst=True)


@lru_cache(maxsize=1 << 16)  # dateutil is slow, and every partition has the same days.
def _unambiguous(text: str) -> tuple[int, int, int, int]:
    """The parts of a date whose year comes first, or whose month has a name."""
    if found := _YEAR_MONTH_DAY.fullmatch(text):
        return int(found[1]), int(found[2]), int(found[3] or 1), _DAY if found[3] else _MONTH
    if found := _QUARTER_OF_YEAR.fullmatch(text):
        return int(found[1] or found[3] or 0), int(found[2]) * 3 - 2, 1, _QUARTER
    if found := _MONTH_OF_YEAR.fullmatch(text):
        return int(found[2]), int(found[1]), 1, _MONTH
    if len(text) > 80 or not any(map(_ENGLISH.month, re.findall("[A-Za-z]+", text))):
        return _UNREADABLE
    try:
        # What the text leaves out comes from the default, and so differs between the two.
        one, other = (
            parser.parse(text, _ENGLISH, default=datetime(year, 1, day), ignoretz=True)
            for year, day in [(2000, 1), (2004, 2)]
        )
    except (ValueError, OverflowError):
        return _UNREADABLE
    if one.year != other.year:
        return _UNREADABLE
    return one.year, one.month, one.day, _DAY if one.day == other.day else _MONTH


def _formatted(texts: pd.Index, date_format: str) -> Dates:
    directives = set(re.findall("%(.)", date_format))
    if not directives & set("YyGcx"):
        raise InputError(f"date_format must have a year, as '%d/%m/%Y' has, not {date_format!r}")
    by_month = _MONTH if directives & set("mbB") else _YEAR
    precision = _DAY if directives & set("djcxUWV") else by_month
    days = parsed(texts, date_format).to_numpy().astype("M8[D]")
    return Dates(days, np.full(len(texts), precision))
