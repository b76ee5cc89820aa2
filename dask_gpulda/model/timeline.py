"""Settles how a whole column of dates is read, from a survey of each of its partitions."""

from __future__ import annotations

import dataclasses
import math
import warnings
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from dask_gpulda.errors import InputError
from dask_gpulda.model.dates import CONVENTIONS, ORDERS, PRECISIONS, UNIX_UNITS, DistinctValues

#: The periods, shortest first, as pandas calls them.
PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y", "decade": "10Y"}

#: Plain numbers with more distinct values than this are put in as many ranges at most.
MOST_POINTS = 120

_YEARS_IN_PRECISION = np.array([1 / 365.2425, 1 / 12, 1 / 4, 1])
_ADVICE = "give the date_format (--date-format), such as '%d/%m/%Y'"


class DateSurvey(NamedTuple):
    """What some rows of a column could mean."""

    #: The rows that are not missing.
    n_values: int
    #: The number of rows, by `convention`, `day` and `precision`.
    days: pd.Series
    #: For each convention, the first value that it cannot read.
    unreadable: dict[str, str]
    #: The first value that two of `ORDERS` read as different days.
    ambiguous: str | None
    #: The rows that can be read day first or month first.
    n_in_either_order: int
    #: The rows that are numbers, and the distinct numbers: past `MOST_POINTS`, the outer ones.
    n_numbers: int
    numbers: np.ndarray


def survey(column: pd.Series, date_format: str | None) -> DateSurvey:
    distinct = DistinctValues(column, date_format)
    rows = np.bincount(distinct.codes[distinct.codes >= 0], minlength=len(distinct.values))
    conventions = CONVENTIONS if date_format is None else (date_format,)
    readings = {convention: distinct.dates(convention) for convention in conventions}
    days, unreadable = {}, {}
    for convention, dates in readings.items():
        table = pd.DataFrame({"day": dates.days, "precision": dates.precisions, "rows": rows})
        days[convention] = table.groupby(["day", "precision"])["rows"].sum()
        for value in distinct.values[np.isnat(dates.days)][:1]:
            unreadable[convention] = str(value)
    ambiguous, n_in_either_order = None, 0
    if date_format is None:
        by_order = np.array([readings[order].days for order in ORDERS])
        differ = np.fmin.reduce(by_order) < np.fmax.reduce(by_order)
        ambiguous = next(map(str, distinct.values[differ]), None)
        n_in_either_order = int(rows[~np.isnat(by_order[:2]).all(axis=0)].sum())
    is_number = ~np.isnan(distinct.numbers)
    return DateSurvey(
        n_values=int(rows.sum()),
        days=pd.concat(days, names=["convention"]),
        unreadable=unreadable,
        ambiguous=ambiguous,
        n_in_either_order=n_in_either_order,
        n_numbers=int(rows[is_number].sum()),
        numbers=_outer(distinct.numbers[is_number]),
    )


def merged(surveys: Sequence[DateSurvey]) -> DateSurvey:
    """The survey of consecutive parts of a column."""
    days = pd.concat([one.days for one in surveys])
    return DateSurvey(
        n_values=sum(one.n_values for one in surveys),
        days=days.groupby(level=days.index.names).sum(),
        unreadable={name: text for one in surveys[::-1] for name, text in one.unreadable.items()},
        ambiguous=next((one.ambiguous for one in surveys if one.ambiguous), None),
        n_in_either_order=sum(one.n_in_either_order for one in surveys),
        n_numbers=sum(one.n_numbers for one in surveys),
        numbers=_outer(np.concatenate([one.numbers for one in surveys])),
    )


def _outer(numbers: np.ndarray) -> np.ndarray:
    distinct = np.unique(numbers)
    return np.delete(distinct, slice(MOST_POINTS, -1))


@dataclasses.dataclass(frozen=True, eq=False)
class Calendar:
    """How a column's values become dates, and those become periods."""

    unit: ClassVar[str | None] = "year"

    name: Any
    convention: str
    date_format: str | None
    #: The number of the column's rows, by `day` and `precision`.
    days: pd.Series
    period: str = "day"

    @property
    def first(self) -> float:
        return float(self._all_times().min(initial=np.inf))

    @property
    def last(self) -> float:
        return float(self._all_times().max(initial=-np.inf))

    @property
    def shortest_period(self) -> str:
        """The shortest into which all but a few of the dates can be put."""
        total = int(self.days.sum())
        return next(period for period in PERIODS if _few(self._too_coarse(period), total))

    def by(self, period: str) -> Calendar:
        """This calendar by `period`, or by a longer one if that is all that the dates tell."""
        period = max(period, self.shortest_period, key=list(PERIODS).index)
        if n_coarse := self._too_coarse(period):
            warnings.warn(
                f"{n_coarse:,} of the dates in column {self.name!r} do not give their {period}, "
                "and count as missing",
                stacklevel=2,
            )
        return dataclasses.replace(self, period=period)

    def sizes(self, period: str) -> pd.Series:
        """The number of rows in each period that has any."""
        return self.days.groupby(_periods(self._level("day"), period)).sum()

    def keys(self, column: pd.Series) -> Any:
        """Each row's period."""
        distinct = DistinctValues(column, self.date_format)
        days, precisions = distinct.dates(self.convention)
        days[_is_coarser(precisions, self.period)] = "NaT"
        return _periods(distinct.by_row(days, "NaT"), self.period)

    def times(self, column: pd.Series) -> np.ndarray:
        """Each row's date in years, or NaN. A bare year or month stands for its middle."""
        distinct = DistinctValues(column, self.date_format)
        return distinct.by_row(_years(*distinct.dates(self.convention)), np.nan)

    def _level(self, name: str) -> np.ndarray:
        return np.asarray(self.days.index.get_level_values(name))

    def _all_times(self) -> np.ndarray:
        return _years(self._level("day"), self._level("precision"))

    def _too_coarse(self, period: str) -> int:
        return int(self.days[_is_coarser(self._level("precision"), period)].sum())


@dataclasses.dataclass(frozen=True)
class NumberLine:
    """Plain numbers that stand for times, such as the days of a study."""

    unit: ClassVar[str | None] = None

    first: float
    last: float
    #: The width of the ranges into which they are put; 0 if each stands alone.
    step: float

    def keys(self, column: pd.Series) -> np.ndarray:
        """Each row's number, or the start of its range."""
        times = self.times(column)
        return np.floor(np.round(times / self.step, 9)) * self.step if self.step else times

    def times(self, column: pd.Series) -> np.ndarray:
        distinct = DistinctValues(column, None)
        return distinct.by_row(distinct.numbers, np.nan)


Timeline = Calendar | NumberLine


def settled(found: DateSurvey, name: Any, date_format: str | None, numbers: bool) -> Timeline:
    """The one reading of a surveyed column. With `numbers`, these need not be dates."""
    conventions = CONVENTIONS if date_format is None else (date_format,)
    of_convention = found.days.index.get_level_values("convention")
    days = {one: found.days[of_convention == one].droplevel("convention") for one in conventions}
    n_read = {one: int(days[one].sum()) for one in conventions if _is_likely(one, days[one])}
    best = max(n_read, key=n_read.__getitem__)
    n_unread = found.n_values - n_read[best]
    if not _few(n_unread, found.n_values):
        n_unread = found.n_values - found.n_numbers
        if not (numbers and date_format is None and _few(n_unread, found.n_values)):
            raise _not_dates(found, name, best, n_read, date_format)
        _warn_of_unread(n_unread, name, None)
        return _number_line(found.numbers)
    if best in ORDERS and date_format is None:
        _check_order(found, name, best, n_read)
    _warn_of_unread(n_unread, name, found.unreadable.get(best))
    return Calendar(name, best, date_format, days[best])


def _few(n_rows: int, total: int) -> bool:
    return n_rows <= max(total / 10, min(3, (total - 1) // 2))


def _is_likely(convention: str, days: pd.Series) -> bool:
    """Any small numbers would be Unix times, all of them near 1970."""
    if convention not in UNIX_UNITS or days.empty:
        return True
    years = days.index.get_level_values("day").year
    return bool(days[(years < 1967) | (years > 1972)].sum() * 10 > days.sum())


def _check_order(found: DateSurvey, name: Any, best: str, n_read: dict[str, int]) -> None:
    """Refuse a column that has dates such as 01/02/2024 and does not show how to read them."""
    if found.ambiguous is None:
        return
    rivals = [order for order in ORDERS if order != best]
    if tied := [order for order in rivals if n_read[order] == n_read[best]]:
        raise InputError(
            f"the date {found.ambiguous!r} in column {name!r} is not clear; {_ADVICE}. The whole "
            f"column can be read {best} or {tied[0]}"
        )
    # A rare typing error may fit the other order. More mean that some dates are written so.
    lead = n_read[best] - max(n_read[order] for order in rivals)
    if found.n_in_either_order - n_read[best] > lead / 50:
        raise _mixed(found, name, best)


def _mixed(found: DateSurvey, name: Any, best: str) -> InputError:
    return InputError(
        f"column {name!r} mixes dates that are written {best} with others, such as "
        f"{found.unreadable[best]!r}; write them one way, or {_ADVICE}"
    )


def _not_dates(
    found: DateSurvey, name: Any, best: str, n_read: dict[str, int], date_format: str | None
) -> InputError:
    if date_format is None and _few(found.n_values - found.n_in_either_order, found.n_values):
        return _mixed(found, name, best)
    wanted = f"a date like {date_format!r}" if date_format else f"a date; {_ADVICE}"
    if n_read[best] and date_format is None:
        wanted = f"a date like the others; {_ADVICE}"
    return InputError(
        f"{found.n_values - n_read[best]:,} of the {found.n_values:,} values in column {name!r} "
        f"cannot be read: {found.unreadable[best]!r:.80} is not {wanted}"
    )


def _warn_of_unread(n_unread: int, name: Any, example: str | None) -> None:
    if n_unread:
        such_as = "" if example is None else f", such as {example!r:.80},"
        warnings.warn(
            f"{n_unread:,} of the dates in column {name!r}{such_as} cannot be read, and count as "
            "missing",
            stacklevel=2,
        )


def _number_line(numbers: np.ndarray) -> NumberLine:
    first, last = float(numbers[0]), float(numbers[-1])
    if len(numbers) <= MOST_POINTS:
        return NumberLine(first, last, 0)
    least = (last - first) / (MOST_POINTS - 1)
    power = 10.0 ** math.floor(math.log10(least))
    return NumberLine(first, last, next(power * n for n in (1, 2, 5, 10) if power * n >= least))


def _is_coarser(precisions: np.ndarray, period: str) -> np.ndarray:
    places = np.array([list(PERIODS).index(precision) for precision in PRECISIONS])
    return places[precisions.astype(np.intp)] > list(PERIODS).index(period)


def _periods(days: np.ndarray, period: str) -> Any:
    ordinals = days.astype("M8[D]").view(np.int64)
    periods = pd.PeriodIndex.from_ordinals(ordinals, freq="D").asfreq(PERIODS[period][-1])
    if period == "decade":
        decades = np.where(periods.isna(), ordinals, periods.asi8 // 10 * 10)
        periods = pd.PeriodIndex.from_ordinals(decades, freq=PERIODS[period])
    return periods.array


def _years(days: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    since_1970 = (days - np.datetime64("1970-01-01")) / np.timedelta64(1, "D") / 365.2425
    return 1970 + since_1970 + _YEARS_IN_PRECISION[precisions.astype(np.intp)] / 2
