"""A user's column as the numbers, dates or categories that a formula asks of it."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from dask_gpulda.errors import InputError
from dask_gpulda.model.dates import DistinctValues, is_missing, on_own_clock, parsed

_YEAR = np.timedelta64(31_556_952, "s")
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
#: A code such as 007 is no number.
_NUMBER = r"[-+]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_DATE = r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)(?:[T ].*)?"
_ZONE = r"(:\d\d(?:\.\d+)?) ?(?:Z|[+-]\d\d:?\d\d)$"


def is_dates(values: pd.Series) -> bool:
    dates = ("date", "datetime", "datetime64", "period")
    return values.dtype.kind == "M" or infer_dtype(values) in dates


def is_category(values: pd.Series) -> bool:
    """Whether a bare column with these values stands for its categories.

    CSV has only text, so text that is all plain numbers or dates is taken for those.
    """
    if isinstance(values.dtype, pd.CategoricalDtype):
        return True
    if values.dtype.kind in "biufm" or infer_dtype(values) in _NUMBERS or is_dates(values):
        return False
    labels = pd.Series(as_labels(values)[1], dtype="string")
    return not (labels.str.fullmatch(f"(?:{_NUMBER}|{_DATE})") | is_missing(labels)).all()


def as_labels(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each value's number among the distinct labels, or -1 if it is null or blank; and those."""
    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError):
        raise InputError(f"{values.name!r} must have one value a document, not lists") from None
    if distinct.dtype.kind in "iu":
        return codes, np.asarray(distinct).astype(str).tolist()
    label_codes, labels = pd.factorize(
        np.array([label(one) or None for one in distinct.tolist()], object)
    )
    return np.append(label_codes, -1)[codes], labels.tolist()


def label(value: Any) -> str:
    """The same for 7 and 7.0, since a column of whole numbers with a gap is read as floats."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value).removesuffix(" 00:00:00").strip()


def as_dates(values: pd.Series, date_format: str | None = None) -> pd.Series:
    """Dates on the writer's own clock. Text that could be read in two ways needs its format."""
    if isinstance(values.dtype, pd.PeriodDtype):
        return values.dt.start_time
    if values.dtype.kind == "M":
        return on_own_clock(values).rename(values.name)
    codes, labels = as_labels(values)
    text = pd.Series([*labels, None], dtype="string")
    text = text.mask(is_missing(text))
    if date_format is None:
        text = text.str.replace(_ZONE, r"\1", regex=True)
        dates = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        dates = dates.dt.tz_localize(None).dt.as_unit("us").copy()
        if len(others := text[dates.isna() & text.notna()]):
            dates[others.index] = _written_out(others)
    else:
        dates = pd.Series(parsed(text.fillna(""), date_format).as_unit("us"))
    if len(unread := text[dates.isna() & text.notna()]):
        wanted = f"a date like {date_format!r}" if date_format else "a number or a clear date"
        raise InputError(
            f"{unread.iloc[0]!r} in {values.name!r} is not {wanted}; a date can be given its "
            f"format, as in date({values.name}, '%d/%m/%Y')"
        )
    return pd.Series(on_own_clock(dates).to_numpy()[codes], name=values.name)


def _written_out(text: pd.Series) -> np.ndarray:
    """Dates such as 3 May 2024, which are the same whether the day or the month comes first."""
    distinct = DistinctValues(text, None)
    one, other = (distinct.dates(order).days for order in ("day first", "month first"))
    return distinct.by_row(np.where(one == other, one, np.datetime64("NaT")), "NaT")


def as_numbers(values: pd.Series) -> np.ndarray:
    """float64, with NaN for a missing value. Dates are years, and durations days."""
    if is_dates(values):
        return 1970 + (as_dates(values).to_numpy() - np.datetime64(0, "s")) / _YEAR
    if values.dtype.kind == "m":
        return values.dt.total_seconds().to_numpy(np.float64, na_value=np.nan) / 86_400
    if values.dtype.kind in "biuf" or infer_dtype(values) in _NUMBERS:
        numbers = values.to_numpy(np.float64, na_value=np.nan)
    else:
        codes, labels = as_labels(values)
        text = pd.Series([*labels, None], dtype=object, name=values.name)
        distinct = pd.to_numeric(text, errors="coerce").to_numpy(np.float64, copy=True)
        others = np.isnan(distinct)
        distinct[others] = as_numbers(as_dates(text[others]))
        numbers = distinct[codes]
    if np.isinf(numbers).any():
        raise InputError(f"{values.name!r} holds infinity")
    return numbers
