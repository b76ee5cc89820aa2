"""Which groups each document is in, by the values of any columns, and their mean topic shares."""

from __future__ import annotations

import ast
import importlib
import re
import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from dask_gpulda.base.devices import Array, array_module, on_gpu, to_host
from dask_gpulda.errors import InputError
from dask_gpulda.model.inference import Slice
from dask_gpulda.model.questions import Partition
from dask_gpulda.model.timeline import Timeline

#: The group of text that is empty or only white space.
BLANK = "(blank)"

#: Shares are summed as whole numbers of this size, so that no sum depends on the partitions. A
#: slice has at most 2^22 documents, so float64 holds its sums exactly.
_UNIT = 2.0**-30

_QUOTED = r"""'(?:[^'\\\n]|\\['\\nt])*'|"(?:[^"\\\n]|\\["\\nt]|\\u[0-9a-f]{4})*"|-?[1-9]\d*\b|0\b"""
#: A list as a CSV file holds it, and as Dask leaves it when it turns objects into strings.
_WRITTEN_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED})[,\s]*)*\]")


class Members(NamedTuple):
    #: Rows of the documents, in order. One comes once for each group that it is in.
    rows: np.ndarray
    #: The group of each of `rows`.
    keys: pd.DataFrame


@dataclass(frozen=True)
class Grouping:
    """Turns a frame's rows into groups, in the same way in every partition."""

    #: How the columns of dates are read, by their position.
    timelines: Mapping[int, Timeline] = field(default_factory=dict)

    def members(self, frame: pd.DataFrame) -> Members:
        keys = frame.reset_index(drop=True)
        for position, name in enumerate(frame):
            if position in self.timelines:
                keys[name] = self.timelines[position].keys(keys[name])
            else:
                labels = _labels(keys[name].reset_index(drop=True))
                keys = keys.iloc[labels.index].copy()
                keys[name] = labels.array
        return Members(keys.index.to_numpy(), keys.reset_index(drop=True))


def _labels(column: pd.Series) -> pd.Series:
    """The column with a row for each item of its lists, and with its blanks labelled."""
    if column.dtype.kind in "biufmM" or isinstance(column.dtype, pd.PeriodDtype):
        return column
    try:
        distinct = column.dropna().unique()
        if all(_items(value) == [value] for value in distinct):
            return column
    except (TypeError, NotImplementedError):  # Lists have no hash.
        pass
    if isinstance(column.dtype, pd.CategoricalDtype):
        labels = [_items(value) for value in column.cat.categories]
        if all(len(own) == 1 for own in labels):  # The categories keep their order.
            order = pd.Series([own[0] for own in labels]).dropna().unique()
            return _exploded(column).astype(pd.CategoricalDtype(order))
    return _exploded(column)


def _exploded(column: pd.Series) -> pd.Series:
    return pd.Series([_items(value) for value in column.tolist()], dtype=object).explode()


def _items(value: Any) -> list[Any]:
    """The distinct groups that one value names. An empty list names the null group."""
    if isinstance(value, str) and _WRITTEN_LIST.fullmatch(value):
        value = [ast.literal_eval(item) for item in re.findall(_QUOTED, value)]
    if not isinstance(value, list | tuple | set | frozenset | np.ndarray):
        value = [value]
    items = [BLANK if isinstance(item, str) and not item.strip() else item for item in value]
    try:
        return list(dict.fromkeys(item for item in items if pd.isna(item) is not True)) or [None]
    except TypeError:
        raise InputError(f"a group must be a value or a list of them, not {value!r:.60}") from None


def numbered(keys: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """The number of each row's group, and the groups in that order."""
    try:
        group = keys.groupby(list(keys), dropna=False, observed=True).ngroup().to_numpy()
    except TypeError as error:
        raise InputError(f"documents cannot be grouped by {list(keys)}: {error}") from error
    _, firsts = np.unique(group, return_index=True)
    return group, keys.iloc[firsts].reset_index(drop=True)


def index_of(keys: pd.DataFrame) -> pd.Index:
    """A corpus's distinct groups as an index, with a warning if one may be spelt in two ways."""
    for name, column in keys.items():
        spellings: dict[str, list[str]] = {}
        for label in column.unique():
            if isinstance(label, str):
                plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
                spellings.setdefault(plain, []).append(label)
        if alike := [labels for labels in spellings.values() if len(labels) > 1]:
            examples = "; ".join(" and ".join(map(repr, labels[:3])) for labels in alike[:3])
            warnings.warn(
                f"column {name!r} spells {len(alike):,} group(s) in more than one way, and each "
                f"spelling is counted apart: {examples}",
                stacklevel=2,
            )
    return pd.MultiIndex.from_frame(keys) if keys.shape[1] > 1 else pd.Index(keys.iloc[:, 0])


#: In pandas, a period is called by its first letter.
PERIODS = ("day", "week", "month", "quarter", "year")

_YEAR_FIRST = r"\d{4}(?:[-/.]\d\d?){1,2}(?!\d)|\d{8}(?!\d)|\d{4}$"


class Sums(NamedTuple):
    #: A row a group, in order.
    keys: pd.DataFrame
    #: For each group: its documents with a known word, its others, and each topic's units.
    totals: np.ndarray


@dataclass(frozen=True)
class ByGroup:
    """Asks for the total shares of each group."""

    #: Which of the partition's frames has the documents' groups.
    frame_name: str
    #: One of `PERIODS`, by which columns of dates are grouped.
    period: str = "month"
    #: Whether the first column holds dates, even if as text.
    first_is_date: bool = False
    date_format: str | None = None

    def answer(self, documents: Slice, partition: Partition) -> Sums:
        keys = self._keys(partition.columns[self.frame_name].iloc[documents.rows])
        xp, known = array_module(documents.shares), documents.lengths > 0
        units = xp.empty((len(keys), documents.shares.shape[1] + 2), np.float64)
        units[:, 0], units[:, 1] = known, ~known
        units[:, 2:] = xp.rint(documents.shares / np.float32(_UNIT)) * known[:, None]
        return _summed(keys, units)

    def merge(self, answers: Sequence[Sums]) -> Sums:
        keys, totals = zip(*answers, strict=True)
        return _summed(pd.concat(keys, ignore_index=True), np.concatenate(totals))

    def frame(self, sums: Sums, topic_columns: list[str]) -> pd.DataFrame:
        """A row a group: its `documents`, those `without_topic`, and the former's mean shares."""
        keys, (documents, without_topic) = sums.keys, sums.totals[:, :2].T
        index = pd.MultiIndex.from_frame(keys) if keys.shape[1] > 1 else pd.Index(keys.iloc[:, 0])
        means = sums.totals[:, 2:] * _UNIT / np.where(documents, documents, np.nan)[:, None]
        sizes = pd.DataFrame({"documents": documents, "without_topic": without_topic})
        return pd.concat([sizes, pd.DataFrame(means, columns=topic_columns)], axis=1).set_axis(
            index
        )

    def _keys(self, columns: pd.DataFrame) -> pd.DataFrame:
        keys = columns.reset_index(drop=True)
        for position, (name, values) in enumerate(keys.items()):
            is_date = values.dtype.kind == "M" or infer_dtype(values) in ("date", "datetime")
            if is_date or (position == 0 and self.first_is_date):
                keys[name] = _dates(values, self.date_format).dt.to_period(self.period[0].upper())
        return keys


def _summed(keys: pd.DataFrame, values: Array) -> Sums:
    """The sparse product of groups by documents and documents by values, where the values are."""
    try:
        group = keys.groupby(list(keys), dropna=False, observed=True).ngroup().to_numpy()
    except TypeError as error:
        raise InputError(f"documents cannot be grouped by {list(keys)}: {error}") from error
    members = np.argsort(group, kind="stable")
    starts = np.append(0, np.bincount(group).cumsum())
    membership = sparse.csr_matrix((np.ones(len(members), values.dtype), members, starts))
    if on_gpu(values):
        membership = importlib.import_module("cupyx.scipy.sparse").csr_matrix(membership)
    totals = to_host(membership @ values).astype(np.int64)
    return Sums(keys.iloc[members[starts[:-1]]].reset_index(drop=True), totals)


def _dates(values: pd.Series, date_format: str | None) -> pd.Series:
    """Dates on the writer's own calendar, whatever the time zone. Blanks are null."""
    if values.dtype.kind == "M":
        return pd.to_datetime(values).dt.tz_localize(None)
    if values.dtype.kind == "f":
        values = values.convert_dtypes()  # A column of years with a gap is read as floats.
    text = values.astype("string").str.strip().replace("", None)
    if date_format is None:
        # Dropping the time leaves few distinct values to parse.
        text = text.str.extract(f"^({_YEAR_FIRST})", expand=False).fillna(text)
    codes, distinct = pd.factorize(text)
    dates = [_date(one, date_format, values.name) for one in distinct]
    return pd.Series(pd.DatetimeIndex([*dates, pd.NaT])[codes])


def _date(text: str, date_format: str | None, column: Any) -> pd.Timestamp:
    advice = "give the date_format (--date-format), such as '%d/%m/%Y'"
    # Whether 01/02 is in January is never guessed: the year comes first, or the month has a name.
    clear = re.fullmatch(_YEAR_FIRST, text) or re.match(r"[^/]*?[A-Za-z]{3}.*\d{4}", text)
    if date_format is None and not clear:
        raise InputError(f"the date {text!r} in column {column!r} is not clear; {advice}")
    try:
        date = pd.to_datetime(text, format=date_format) if date_format else pd.Timestamp(text)
    except ValueError:
        wanted = f"a date like {date_format!r}" if date_format else f"a date; {advice}"
        raise InputError(f"{text!r} in column {column!r} is not {wanted}") from None
    return date.tz_localize(None)
