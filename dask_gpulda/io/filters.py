"""`filters=`: which rows are read, as Dask and Arrow spell it.

A filter is applied to the rows of any format. Before that it rules out files by their paths, and
Parquet's row groups by their statistics.
"""

from __future__ import annotations

import datetime
import functools
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dask_gpulda.errors import InputError
from dask_gpulda.io.columns import MISSING, TEXT, document_type
from dask_gpulda.io.options import option

_OPTION = option("filters")
_ORDERS = {"<": pc.less, "<=": pc.less_equal, ">": pc.greater, ">=": pc.greater_equal}
#: Each takes a column or an Arrow expression, and an array of values.
_TESTS: dict[str, Callable[[Any, pa.Array], Any]] = {
    "==": lambda column, values: pc.equal(column, values[0]),
    "!=": lambda column, values: pc.not_equal(column, values[0]),
    "in": lambda column, values: pc.is_in(column, value_set=values),
    "not in": lambda column, values: pc.invert(pc.is_in(column, value_set=values)),
    "is": lambda column, _: pc.is_null(column, nan_is_null=True),
    "is not": lambda column, _: pc.invert(pc.is_null(column, nan_is_null=True)),
    **{
        sign: lambda column, values, order=order: order(column, values[0])  # type: ignore[misc]
        for sign, order in _ORDERS.items()
    },
}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?")


@dataclass(frozen=True)
class Condition:
    """A test of one column. Text is read as a number or a date where it is compared with one."""

    name: str
    test: str
    values: tuple[Any, ...]

    @staticmethod
    def of(given: Any) -> Condition:
        """From `(column, operator, value)`."""
        if not _is_condition(given) or len(given) != 3:
            raise InputError(f"{_OPTION} takes (column, operator, value), not {given!r:.80}")
        name, test, value = given
        test = {"=": "=="}.get(test, test)
        if value is None or value is pd.NA:
            test, value = {"==": "is", "!=": "is not"}.get(test, test), None
        is_many = pd.api.types.is_list_like(value)
        takes_many, takes_none = test in ("in", "not in"), test in ("is", "is not")
        if test not in _TESTS or is_many != takes_many or (value is None) != takes_none:
            raise InputError(
                f"{_OPTION} cannot test {given!r:.80}: ==, !=, <, <=, > and >= take a value, 'in' "
                "and 'not in' a list, and 'is' and 'is not' None"
            )
        values = value if is_many else [value]
        return Condition(name, test, tuple(v.item() if _is_numpy(v) else v for v in values))

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that it looks at."""
        return (self.name,)

    def holds(self, table: pa.Table) -> Any:
        """For each row, true, false or null."""
        column = table[self.name]
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        try:
            if document_type(column.type) == TEXT:
                return _TESTS[self.test](*self._with_text(column.cast(TEXT)))
            # A value may lie between those that the column's type can hold, or beyond them.
            is_whole = pa.types.is_integer(column.type)
            if pa.types.is_decimal(column.type) or (is_whole and float in map(type, self.values)):
                column = column.cast(pa.float64(), safe=False)
            elif is_whole and column.type != pa.uint64():
                column = column.cast(pa.int64())
            return _TESTS[self.test](column, self._values_as(column.type))
        except InputError:
            raise
        except (pa.ArrowException, ValueError, TypeError, OverflowError):
            raise InputError(
                f"{_OPTION}: column {self.name!r} holds {column.type}, which cannot be compared "
                f"with {', '.join(map(repr, self.values)):.80}"
            ) from None

    def pushed(self, fields: Mapping[str, pa.Field]) -> pc.Expression | None:
        """The test of a stored column, if the order of its values decides it."""
        field = fields[self.name]
        is_text = document_type(field.type) == TEXT
        # Statistics count neither NaN nor empty text as null.
        if self.test == "is" or (is_text and self._read_text_as() is not str):
            return None
        if pa.types.is_decimal(field.type):  # The value would be rounded.
            return None
        try:
            values = self._values_as(field.type)
        except (pa.ArrowException, ValueError, TypeError, OverflowError):
            return None
        return _TESTS[self.test](pc.field(field.name), values)

    def _values_as(self, kind: pa.DataType) -> pa.Array:
        if self.test in ("is", "is not"):
            return pa.nulls(1)
        if pa.types.is_timestamp(kind):
            moments = [pd.Timestamp(value) for value in map(_no_number, self.values)]
            # A time without a zone is in the column's, and a column without one is in UTC.
            zoned = [m.tz_convert(kind.tz) if m.tz else m.tz_localize(kind.tz) for m in moments]
            return pa.array(zoned, kind)
        return pa.array(self.values).cast(kind)

    def _read_text_as(self) -> type:
        value = next((value for value in self.values if value is not None), "")
        if isinstance(value, bool):
            return bool
        is_date = isinstance(value, str) and self.test in _ORDERS and _ISO_DATE.fullmatch(value)
        if is_date or isinstance(value, datetime.date):
            return datetime.datetime
        if not isinstance(value, int | float | Decimal):
            return str
        # A float would not tell long identifiers apart.
        return float if self.test in _ORDERS or -(2**53) < value < 2**53 else str

    def _with_text(self, column: pa.ChunkedArray) -> tuple[Any, pa.Array]:
        """The column and the values in the type that they are compared in."""
        kind, text = self._read_text_as(), pc.utf8_trim_whitespace(column)
        if kind is str:  # CSV has no null, but leaves the field empty.
            nulled = pc.if_else(pc.equal(text, ""), None, column)
            values = pa.array([v if v is None else str(v) for v in self.values], TEXT)
            return nulled if self.test in ("is", "is not") else column, values
        if kind is bool:
            return pc.utf8_lower(text), pa.array([str(v).lower() for v in self.values], TEXT)
        if kind is float:
            read = pa.array(pd.to_numeric(text.to_pandas(), errors="coerce"), from_pandas=True)
            read = read.cast(pa.float64(), safe=False)
        else:
            dates = pd.to_datetime(text.to_pandas(), errors="coerce", format="ISO8601", utc=True)
            read = pa.array(dates).cast(pa.timestamp("us", "UTC"), safe=False)
        is_missing = pc.is_in(pc.utf8_lower(text), value_set=pa.array([None, *MISSING], TEXT))
        is_unread = pc.and_not(read.is_null(), is_missing)
        if kind is float and self.test not in _ORDERS:  # A word is simply not that number.
            read = pc.if_else(is_unread, float("nan"), read)
        elif (row := pc.index(is_unread, True).as_py()) >= 0:
            wanted = "a number" if kind is float else "a date like 2024-01-31"
            raise InputError(
                f"{_OPTION}: column {self.name!r} has {column[row].as_py()!r:.80}, which is not "
                f"{wanted}, and so cannot be compared with {self.values[0]!r}"
            )
        return read, self._values_as(read.type)


@dataclass(frozen=True, eq=False)
class ArrowCondition:
    """A test that is written as an expression of `pyarrow.compute`, on columns as they are."""

    expression: pc.Expression
    names: tuple[str, ...]

    @staticmethod
    def of(expression: pc.Expression, schema: pa.Schema) -> ArrowCondition:
        """An expression does not list its columns, so each is left out in turn to see."""

        def problem(fields: list[pa.Field]) -> str | None:
            try:
                pa.schema(fields).empty_table().filter(expression)
            except (pa.ArrowException, TypeError) as error:
                return str(error).partition("\n")[0]
            return None

        if found := problem(list(schema)):
            raise InputError(f"{_OPTION} does not suit the columns: {found}")
        needed = (one for one in schema if problem([other for other in schema if other != one]))
        return ArrowCondition(expression, tuple(field.name for field in needed))

    def holds(self, table: pa.Table) -> Any:
        """For each row, true, false or null."""
        import pyarrow.dataset

        return pyarrow.dataset.dataset(table).to_table(columns={"holds": self.expression})[0]

    def pushed(self, fields: Mapping[str, pa.Field]) -> pc.Expression | None:
        """The test of stored columns, if they have the names that it uses."""
        return self.expression if all(fields[n].name == n for n in self.names) else None


@dataclass(frozen=True)
class Filter:
    """Keeps the rows that meet every condition of any one of the `alternatives`."""

    alternatives: tuple[tuple[Condition | ArrowCondition, ...], ...]

    @staticmethod
    def of(filters: Any, schema: pa.Schema, spelt: Callable[[str], str]) -> Filter:
        """From the user's `filters`. `spelt` gives the name in `schema` for one of theirs."""
        if isinstance(filters, pc.Expression):
            return Filter(((ArrowCondition.of(filters, schema),),))
        if not isinstance(filters, list | tuple | None):
            raise InputError(f"{_OPTION} takes a list of (column, operator, value)")
        filters = [filters] if _is_condition(filters) else filters or [[]]
        alternatives = [filters] if _is_condition(filters[0]) else filters
        if not all(isinstance(conditions, list | tuple) for conditions in alternatives):
            raise InputError(f"{_OPTION} takes a list of (column, operator, value)")
        parsed = (map(Condition.of, conditions) for conditions in alternatives)
        return Filter(tuple(tuple(replace(c, name=spelt(c.name)) for c in some) for some in parsed))

    @property
    def names(self) -> list[str]:
        """The columns that it looks at; none if it keeps every row, or no row."""
        conditions = (condition for some in self.alternatives for condition in some)
        return list(dict.fromkeys(name for condition in conditions for name in condition.names))

    def given(self, known: pa.Table) -> Filter:
        """What is left to test of a file, all of whose rows have the one row of values `known`."""
        left = []
        for conditions in self.alternatives:
            settled = [c for c in conditions if set(c.names) <= set(known.column_names)]
            if all(condition.holds(known)[0].as_py() for condition in settled):
                left.append(tuple(c for c in conditions if c not in settled))
        return Filter(((),) if () in left else tuple(left))

    def kept_rows(self, table: pa.Table) -> np.ndarray:
        """Whether each row of `table` is kept."""
        kept = np.zeros(len(table), bool)
        for conditions in self.alternatives:
            meets = np.ones(len(table), bool)
            for condition in conditions:
                meets &= np.asarray(condition.holds(table).fill_null(False))
            kept |= meets
        return kept

    def pushed(self, fields: Mapping[str, pa.Field]) -> pc.Expression:
        """A test of the stored `fields` that every kept row passes, and perhaps others."""
        either = pc.scalar(False)
        for conditions in self.alternatives:
            tests = (c.pushed(fields) for c in conditions if fields.keys() >= set(c.names))
            usable = [test for test in tests if test is not None]
            either |= functools.reduce(operator.and_, usable, pc.scalar(True))
        return either


EVERY_ROW = Filter(((),))


def _is_condition(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) > 1 and isinstance(value[1], str)


def _is_numpy(value: Any) -> bool:
    return isinstance(value, np.generic) and not isinstance(value, np.datetime64)


def _no_number(value: Any) -> Any:
    """pandas would take the year 2024 for so many nanoseconds."""
    return str(value) if isinstance(value, int | float) else value
