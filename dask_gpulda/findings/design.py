"""A formula with all that it has learned from data, as plain values; and the learning of it."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from dask_gpulda.base import alignment
from dask_gpulda.errors import InputError
from dask_gpulda.findings import values
from dask_gpulda.findings.summaries import ColumnMoments
from dask_gpulda.findings.transforms import (
    MOST_COLUMNS,
    TRANSFORMS,
    Expression,
    columns_in,
    evaluate,
    operands,
    within,
)

INTERCEPT = "Intercept"

#: A product of factors: the text of each, and whether it leaves out its reference level.
Product = list[tuple[str, bool]]


class _TermColumns(NamedTuple):
    """Some columns of a design, of which every row fills the same number of `places`."""

    width: int
    places: np.ndarray
    #: NaN where a value is missing.
    values: np.ndarray

    def times(self, other: _TermColumns) -> _TermColumns:
        """Every product of a column of each. This one's vary fastest, as in formulaic."""
        places = self.places[:, None, :] + self.width * other.places[:, :, None]
        values = self.values[:, None, :] * other.values[:, :, None]
        shape = len(places), places.shape[1] * places.shape[2]
        return _TermColumns(self.width * other.width, places.reshape(shape), values.reshape(shape))

    @property
    def missing(self) -> np.ndarray:
        return np.isnan(self.values).any(axis=1)

    def as_dense(self) -> np.ndarray:
        matrix = self.values
        if self.values.shape[1] < self.width:
            matrix = np.zeros((len(self.values), self.width))
            np.put_along_axis(matrix, self.places, self.values, axis=1)
        return np.where(self.missing[:, None], np.nan, matrix)

    def as_sparse(self) -> sparse.csr_matrix:
        """A row with a missing value is empty."""
        values = np.where(self.missing[:, None], 0.0, self.values)
        starts = np.arange(len(values) + 1) * values.shape[1]
        entries = values.ravel(), self.places.flatten(), starts
        matrix = sparse.csr_matrix(entries, shape=(len(values), self.width))
        matrix.eliminate_zeros()
        return matrix

    def moments(self) -> ColumnMoments:
        matrix, count = self.as_sparse(), np.full(self.width, (~self.missing).sum())
        by_column = partial(np.bincount, matrix.indices, minlength=self.width)
        mean = by_column(matrix.data) / np.maximum(count, 1)
        of_zeros = (count - by_column()) * mean**2
        return ColumnMoments(
            count, mean, by_column((matrix.data - mean[matrix.indices]) ** 2) + of_zeros
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Design:
    """Turns rows of covariates into rows of numbers. Each row's result depends on it alone.

    Examples
    --------
    >>> frame = pd.DataFrame({"party": ["D", "R", "R"], "age": [30, 40, None]})
    >>> design = learn_design("party + center(age)", frame)
    >>> design.names
    ['Intercept', 'party[T.R]', 'center(age)']
    >>> design.matrix(frame).tolist()
    [[1.0, 0.0, -5.0], [1.0, 1.0, 5.0], [1.0, 1.0, nan]]
    """

    formula: str
    #: By their text in the formula.
    factors: dict[str, Expression]
    #: What gives the columns, in order. The intercept is the product of nothing.
    products: list[Product]
    names: list[str]
    #: Each column's mean and standard deviation where it was learned; 0 and 1 for the intercept.
    means: np.ndarray
    scales: np.ndarray

    @property
    def columns(self) -> list[str]:
        """The columns that a frame must have."""
        return columns_in(self.factors.values())

    @property
    def has_intercept(self) -> bool:
        return not self.products[0]

    @property
    def terms(self) -> list[tuple[range, bool]]:
        """Each product's columns, and whether it is one category or spline less its reference."""
        found, first = [], 0
        for product in self.products:
            end = first + len(_names(self.factors, [product]))
            reduced = [
                own or self.factors[text].get("transform") in ("bs", "cr") for text, own in product
            ]
            found.append((range(first, end), reduced == [True]))
            first = end
        return found

    def as_sparse(
        self, frame: pd.DataFrame, new_as_missing: bool = False
    ) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Rows by `names`, with zeros for what depends on a missing value; and which are whole."""
        entries = self._entries(frame, new_as_missing)
        matrix = sparse.hstack([own.as_sparse() for own in entries], format="csr")
        return matrix, ~np.any([own.missing for own in entries], axis=0)

    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        """Rows by `names`. Whatever depends on a missing value is NaN."""
        return np.hstack([own.as_dense() for own in self._entries(frame)])

    def _entries(self, frame: pd.DataFrame, new_as_missing: bool = False) -> list[_TermColumns]:
        _require(self.columns, frame)
        frame, found = frame.reset_index(drop=True), {}
        for text, reduced in dict.fromkeys(itertools.chain(*self.products)):
            with _blamed(text):
                found[text, reduced] = _entries(self.factors[text], reduced, frame, new_as_missing)
        ones = _TermColumns(1, np.zeros((len(frame), 1), np.intp), np.ones((len(frame), 1)))
        return [
            reduce(_TermColumns.times, (found[text, reduced] for text, reduced in product), ones)
            for product in self.products
        ]

    def _moments(self, frame: pd.DataFrame) -> ColumnMoments:
        by_product = [own.moments() for own in self._entries(frame)]
        return ColumnMoments(*map(np.concatenate, zip(*by_product, strict=True)))

    def scaled(self, matrix: np.ndarray) -> np.ndarray:
        """Rows of `matrix` over their `scales`, and less their `means` if there is an intercept."""
        return (matrix - self.means * self.has_intercept) / self.scales

    def raw_coefficients(self, coefficients: np.ndarray) -> np.ndarray:
        """The coefficients of `matrix` for those of `scaled`, a row for each of `names`."""
        raw = coefficients / self.scales[:, None]
        if self.has_intercept:
            raw[0] -= (self.means[:, None] * raw).sum(axis=0)
        return raw

    def to_json(self) -> dict[str, Any]:
        """Dictionaries, lists, text and numbers only."""
        products = [[list(pair) for pair in product] for product in self.products]
        arrays = {"means": self.means.tolist(), "scales": self.scales.tolist()}
        return dataclasses.asdict(self) | {"products": products} | arrays

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Design:
        arrays = {name: np.array(saved[name], np.float64) for name in ("means", "scales")}
        products = [[(text, reduced) for text, reduced in own] for own in saved["products"]]
        return cls(saved["formula"], saved["factors"], products, saved["names"], **arrays)


def learn_design(formula: str, frame: Any) -> Design:
    """Learn categories, knots and centres from an eager or lazy frame, however it is cut."""
    from dask_gpulda.findings.formula import full_rank, terms_of  # applying needs no formulaic

    terms = terms_of(formula)
    factors = {text: factor for term in terms for text, factor in term.items()}
    _require(columns := columns_in(factors.values()), frame)
    runs = alignment.Runs(frame[columns])
    if not runs.n_rows:
        raise InputError("a formula cannot be learned from no documents")
    factors = _with_categories(factors, frame, runs)
    while learners := list(_learners(factors)):
        _learn(learners, runs)
    is_category = {text: _is_category(factor) for text, factor in factors.items()}
    products = list(full_rank(terms, is_category))
    names = _names(factors, products)
    unscaled = Design(formula, factors, products, names, np.zeros(len(names)), np.ones(len(names)))
    moments = runs.fold(unscaled._moments, ColumnMoments.merged)
    if not moments.n_values.all():
        raise InputError(f"{names[moments.n_values.argmin()]} has no value for any document")
    means = np.append(0.0, moments.mean[1:]) if unscaled.has_intercept else moments.mean
    return dataclasses.replace(unscaled, means=means, scales=moments.scale)


def _require(columns: list[str], frame: Any) -> None:
    present = list(frame.columns)
    for name in columns:
        if name not in present:
            raise InputError(f"the formula names {name!r}, but the columns are {present[:20]}")
        if present.count(name) > 1:
            raise InputError(f"there are several columns called {name!r}")


@contextmanager
def _blamed(text: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{text} in the formula: {error}") from None


def _is_category(factor: Expression) -> bool:
    return factor.get("transform") == "C"


def _entries(
    factor: Expression, reduced: bool, frame: pd.DataFrame, new_as_missing: bool
) -> _TermColumns:
    if _is_category(factor):
        state = factor["state"] | {"new_as_missing": new_as_missing}
        places = evaluate(factor | {"state": state}, frame)[:, None]
        ones = np.where(places < 0, np.nan, places >= reduced)
        return _TermColumns(len(state["levels"]) - reduced, np.maximum(places - reduced, 0), ones)
    found = evaluate(factor, frame)
    numbers = values.as_numbers(found)[:, None] if isinstance(found, pd.Series) else found
    width = numbers.shape[1]
    return _TermColumns(width, np.broadcast_to(np.arange(width), numbers.shape), numbers)


def _with_categories(
    factors: dict[str, Expression], frame: Any, runs: alignment.Runs
) -> dict[str, Expression]:
    """`factors`, with C around each bare column that holds neither numbers nor dates."""
    bare = [text for text, factor in factors.items() if "column" in factor]
    is_category = runs.fold(
        lambda run: [values.is_category(run[name]) for name in bare], partial(np.any, axis=0)
    )
    factors = dict(factors)
    for text in itertools.compress(bare, is_category):
        factors[text] = {"transform": "C", "of": [factors[text]], "options": {}}
    for factor in filter(_is_category, factors.values()):
        if (name := factor["of"][0].get("column")) and (order := _own_order(frame[name])):
            factor["options"].setdefault("levels", order)
    return factors


def _own_order(column: Any) -> list[str] | None:
    """The labels of a categorical column whose categories are known."""
    if column.dtype.name != "category" or not getattr(column.cat, "known", True):
        return None
    return [values.label(level) for level in alignment.in_pandas(column.dtype.categories)]


def _learners(factors: dict[str, Expression]) -> Iterator[tuple[str, Expression]]:
    """The transforms that have yet to learn, and whose operands have no more to learn."""

    def waits(node: Expression) -> bool:
        learns = "transform" in node and TRANSFORMS[node["transform"]].learner is not None
        return learns and "state" not in node

    for text, factor in factors.items():
        for node in filter(waits, within(factor)):
            if sum(map(waits, within(node))) == 1:
                yield text, node


def _learn(learners: list[tuple[str, Expression]], runs: alignment.Runs) -> None:
    """Give each its state, from one pass."""
    summaries = runs.fold(partial(_summaries, learners), partial(_merged, learners))
    for (text, node), summary in zip(learners, summaries, strict=True):
        with _blamed(text):
            node["state"] = _learner(node).state(summary, **node["options"])


def _learner(node: Expression) -> Any:
    return TRANSFORMS[node["transform"]].learner


def _summaries(learners: list[tuple[str, Expression]], run: pd.DataFrame) -> list[Any]:
    found = []
    for text, node in learners:
        with _blamed(text):
            found.append(_learner(node).summary(*operands(node, run.reset_index(drop=True))))
    return found


def _merged(learners: list[tuple[str, Expression]], parts: Sequence[list[Any]]) -> list[Any]:
    found = []
    for (text, node), own in zip(learners, zip(*parts, strict=True), strict=True):
        with _blamed(text):
            found.append(_learner(node).merge(own))
    return found


def _names(factors: dict[str, Expression], products: list[Product]) -> list[str]:
    """In formulaic's order and spelling."""
    parts = [[_parts(text, factors[text], reduced) for text, reduced in own] for own in products]
    n_columns = sum(math.prod(map(len, own)) for own in parts)
    if n_columns > MOST_COLUMNS:
        raise InputError(f"the formula gives {n_columns:,} columns; the most is {MOST_COLUMNS:,}")
    columns = (chosen[::-1] for own in parts for chosen in itertools.product(*own[::-1]))
    return [":".join(column) or INTERCEPT for column in columns]


def _parts(text: str, factor: Expression, reduced: bool) -> list[str]:
    """The name of each column that a factor gives."""
    if _is_category(factor):
        levels = factor["state"]["levels"]
        if reduced and len(levels) == 1:
            raise InputError(f"{text} in the formula is {levels[0]!r} for every document")
        return [f"{text}[{'T.' * reduced}{level}]" for level in levels[reduced:]]
    found = evaluate(factor, pd.DataFrame(columns=columns_in([factor]), dtype=float))
    if isinstance(found, pd.Series):
        return [text]
    return [f"{text}[{place + 1}]" for place in range(found.shape[1])]
