"""A user's column as the numbers, dates or categories that a formula asks of it."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from dask_gpulda.errors import InputError

_YEAR = np.timedelta64(31_556_952, "s")
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")


def is_dates(values: pd.Series) -> bool:
    dates = ("date", "datetime", "datetime64", "period")
    return values.dtype.kind == "M" or infer_dtype(values) in dates


def is_category(values: pd.Series) -> bool:
    """Whether a bare column of this kind stands for its categories."""
    is_number = values.dtype.kind in "biufm" or infer_dtype(values) in _NUMBERS
    return not is_number and not is_dates(values) and bool(values.notna().any())


def as_labels(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each value's number among the distinct labels, or -1 if it is null or blank; and those."""
    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError):
        raise InputError(f"{values.name!r} must have one value a document, not lists") from None
    label_codes, labels = pd.factorize(np.array([label(one) or None for one in distinct], object))
    return np.append(label_codes, -1)[codes], labels.tolist()


def label(value: Any) -> str:
    """The same for 7 and 7.0, since a column of whole numbers with a gap is read as floats."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value).removesuffix(" 00:00:00").strip()


def as_dates(values: pd.Series, date_format: str | None = None) -> pd.Series:
    """Dates on the writer's own clock. Text is ISO 8601 unless it has a `date_format`."""
    if isinstance(values.dtype, pd.PeriodDtype):
        return values.dt.start_time
    if values.dtype.kind == "M":
        return pd.to_datetime(values).dt.tz_localize(None)
    codes, labels = as_labels(values)
    text = pd.Series([*labels, None], dtype="string")
    if date_format is None:
        text = text.str.replace(r"(:\d\d(?:\.\d+)?) ?(?:Z|[+-]\d\d:?\d\d)$", r"\1", regex=True)
    dates = pd.to_datetime(text, format=date_format or "ISO8601", errors="coerce", utc=True)
    if len(unread := text[dates.isna() & text.notna()]):
        wanted = f"a date like {date_format!r}" if date_format else "a number or a date, year first"
        raise InputError(
            f"{unread.iloc[0]!r} in {values.name!r} is not {wanted}; other dates take their "
            f"format, as in date({values.name}, '%d/%m/%Y')"
        )
    return pd.Series(dates.dt.tz_localize(None).to_numpy()[codes], name=values.name)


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
