"""All that a formula may do to a column: what each transform learns, and what it then gives."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline, CubicSpline

from dask_gpulda.errors import InputError
from dask_gpulda.findings.summaries import ColumnMoments, ValueCounts
from dask_gpulda.findings.values import as_dates, as_labels, as_numbers, is_dates, label

#: JSON: a {"column"}, a {"value"}, or a {"transform"} "of" other expressions, with any "options"
#: that the user gave and the "state" that it has learned.
Expression = dict[str, Any]

#: The most columns of a design, and of one curve.
MOST_COLUMNS, _MOST_CURVES = 10_000, 100


class Learner(NamedTuple):
    summary: Callable[[pd.Series], Any]
    merge: Callable[[Sequence[Any]], Any]
    #: From the merged summary and the options, the keywords of `Transform.apply`.
    state: Callable[..., dict[str, Any]]


class Transform(NamedTuple):
    #: From its operands and its state or options: a Series, a curve's matrix, or C's places.
    apply: Callable[..., Any]
    #: The names of its options, in the order in which they may follow the column.
    options: tuple[str, ...] = ()
    learner: Learner | None = None


def within(expression: Expression) -> Iterator[Expression]:
    """The expression, and all that it is made of."""
    yield expression
    for operand in expression.get("of", ()):
        yield from within(operand)


def columns_in(expressions: Iterable[Expression]) -> list[str]:
    """The distinct columns that they name, in order."""
    nodes = (node for expression in expressions for node in within(expression))
    return list(dict.fromkeys(node["column"] for node in nodes if "column" in node))


def operands(expression: Expression, frame: pd.DataFrame) -> list[pd.Series]:
    found = [evaluate(operand, frame) for operand in expression["of"]]
    if not all(isinstance(operand, pd.Series) for operand in found):
        raise InputError("C, bs, cr and poly give several columns, so they go inside no function")
    return found


def evaluate(expression: Expression, frame: pd.DataFrame) -> Any:
    """What `Transform.apply` gives."""
    if "column" in expression:
        return frame[expression["column"]]
    if "value" in expression:
        return pd.Series(expression["value"], frame.index, name="the formula")
    if expression["transform"] not in TRANSFORMS:
        raise InputError(f"{expression['transform']!r} is not a transform that a formula may use")
    keywords = expression.get("state") or expression.get("options", {})
    return TRANSFORMS[expression["transform"]].apply(*operands(expression, frame), **keywords)


def _arithmetic(name: str, function: Callable[..., np.ndarray]) -> Transform:
    def apply(*columns: pd.Series) -> pd.Series:
        numbers = [as_numbers(column) for column in columns]
        missing = np.isnan(numbers).any(axis=0)
        with np.errstate(all="ignore"):
            result = np.where(missing, np.nan, function(*numbers))
        if len(bad := np.flatnonzero(~missing & ~np.isfinite(result))):
            given = " and ".join(f"{own[bad[0]]:g}" for own in numbers)
            raise InputError(f"{name} has no value for {given}, met in {columns[0].name!r}")
        return pd.Series(result, name=columns[0].name)

    return Transform(apply)


def _equality(equal: bool) -> Transform:
    def apply(*columns: pd.Series) -> pd.Series:
        if any(map(is_dates, columns)):
            left, right = (pd.Series(as_numbers(column)) for column in columns)
        else:
            coded = map(as_labels, columns)
            left, right = (pd.Series(np.array([*names, None])[codes]) for codes, names in coded)
        return ((left == right) == equal).astype(float).where(left.notna() & right.notna())

    return Transform(apply)


def _part_of_date(part: str) -> Transform:
    return Transform(lambda column: getattr(as_dates(column).dt, part))


def _whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, int) or not least <= value <= _MOST_CURVES:
        raise InputError(f"{name} must be a whole number, {least} to {_MOST_CURVES}, not {value!r}")
    return value


def _levels_in(column: pd.Series) -> list[str]:
    return _all_levels([as_labels(column)[1]])


def _all_levels(parts: Sequence[list[str]]) -> list[str]:
    levels = set().union(*parts)
    if len(levels) > MOST_COLUMNS:
        raise InputError(
            f"it has more than {MOST_COLUMNS:,} categories; for dates or numbers that are stored "
            "as text, write date(...) or float(...)"
        )
    return sorted(levels)


def _chosen_levels(found: list[str], reference: Any = None, levels: Any = None) -> dict[str, Any]:
    """The levels in order, as numbers if all are. The first is the reference."""
    numbers = pd.to_numeric(pd.Series(found, dtype=object), errors="coerce")
    if levels is not None:
        listed = dict.fromkeys(map(label, np.ravel(np.array(levels, object))))
        if unlisted := sorted(set(found) - set(listed)):
            raise InputError(f"{unlisted[0]!r} is not among its levels")
        unused = set(listed) - set(found)
        found = [level for level in listed if level not in unused]
    elif numbers.notna().all():
        found = [found[place] for place in numbers.argsort(kind="stable")]
    if not found:
        raise InputError("all of its values are missing")
    reference = found[0] if reference is None else label(reference)
    if reference not in found:
        raise InputError(f"the reference {reference!r} is not among its values, {found[:20]}")
    return {"levels": [reference, *(level for level in found if level != reference)]}


def _places(column: pd.Series, levels: list[str], new_as_missing: bool = False) -> np.ndarray:
    """Each value's place among the levels, or -1."""
    codes, labels = as_labels(column)
    places = pd.Index(levels).get_indexer(labels)
    if (places < 0).any() and not new_as_missing:
        raise InputError(
            f"{column.name!r} has the new category {labels[places.argmin()]!r}; those that were "
            f"learned are {levels[:20]}"
        )
    return np.append(places, -1)[codes]


def _knots(seen: ValueCounts, n_inner: int, knots: Any) -> list[float]:
    """The ends, and between them the given knots or else distinct quantiles."""
    if not seen.lowest < seen.highest:
        raise InputError("a curve needs at least two distinct values")
    if knots is None:
        inner = seen.quantiles(np.linspace(0, 1, n_inner + 2)[1:-1])
    else:
        inner = as_numbers(pd.Series(np.ravel(np.array(knots, object)), name="knots"))
    inside = (seen.lowest < inner) & (inner < seen.highest)
    if knots is not None and not inside.all():
        raise InputError(f"its knots must lie between {seen.lowest:g} and {seen.highest:g}")
    return [float(seen.lowest), *np.unique(inner[inside]).tolist(), float(seen.highest)]


def _b_spline_state(seen: ValueCounts, df: Any = None, knots: Any = None, degree: Any = 3) -> dict:
    degree = _whole("degree", degree, 1)
    n_inner = 0 if df is None else _whole("df", df, degree) - degree
    return {"knots": _knots(seen, n_inner, knots), "degree": degree}


def _b_spline(column: pd.Series, knots: list[float], degree: int) -> np.ndarray:
    curves = BSpline(np.pad(knots, degree, "edge"), np.eye(len(knots) + degree - 1)[:, 1:], degree)
    return curves(np.clip(as_numbers(column), knots[0], knots[-1]))


def _natural_spline_state(seen: ValueCounts, df: Any = 3, knots: Any = None) -> dict[str, Any]:
    return {"knots": _knots(seen, _whole("df", df, 1) - 1, knots)}


def _natural_spline(column: pd.Series, knots: list[float]) -> np.ndarray:
    curves = CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type="natural")
    return curves(np.clip(as_numbers(column), knots[0], knots[-1]))


def _polynomial_state(seen: ValueCounts, degree: Any = 1) -> dict[str, Any]:
    """The three-term recurrence of polynomials that are orthonormal over the column."""
    if len(seen.values) <= _whole("degree", degree, 1):
        raise InputError(f"it needs more than {degree} distinct values")
    norms, centres = [float(np.sqrt(seen.counts.sum()))], []
    before, last = np.zeros_like(seen.values), np.full_like(seen.values, 1 / norms[0])
    for _ in range(degree):
        centres.append(float((seen.counts * seen.values * last**2).sum()))
        following = (seen.values - centres[-1]) * last - norms[-1] * before
        norms.append(float(np.sqrt((seen.counts * following**2).sum())))
        before, last = last, following / norms[-1]
    return {"centres": centres, "norms": norms}


def _polynomial(column: pd.Series, centres: list[float], norms: list[float]) -> np.ndarray:
    numbers = as_numbers(column)
    found: list[Any] = [0.0, 1 / norms[0]]
    for degree, centre in enumerate(centres):
        following = (numbers - centre) * found[-1] - norms[degree] * found[-2]
        found.append(following / norms[degree + 1])
    return np.column_stack(found[2:])


def _from_counts(state: Callable[..., dict[str, Any]]) -> Learner:
    return Learner(lambda column: ValueCounts.of(as_numbers(column)), ValueCounts.merged, state)


def _centring(scaled: bool) -> Transform:
    def state(seen: ColumnMoments) -> dict[str, Any]:
        return {"mean": float(seen.mean), "scale": float(seen.scale) if scaled else 1.0}

    def apply(column: pd.Series, mean: float, scale: float) -> pd.Series:
        return pd.Series((as_numbers(column) - mean) / scale, name=column.name)

    learner = Learner(
        lambda column: ColumnMoments.of(as_numbers(column)), ColumnMoments.merged, state
    )
    return Transform(apply, learner=learner)


_ARITHMETIC: dict[str, Callable[..., np.ndarray]] = {
    "float": np.positive,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "//": np.floor_divide,
    "%": np.mod,
    "**": np.power,
    "&": np.logical_and,
    "|": np.logical_or,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}

TRANSFORMS: dict[str, Transform] = {
    "C": Transform(
        _places, ("reference", "levels"), Learner(_levels_in, _all_levels, _chosen_levels)
    ),
    "bs": Transform(_b_spline, ("df", "knots", "degree"), _from_counts(_b_spline_state)),
    "cr": Transform(_natural_spline, ("df", "knots"), _from_counts(_natural_spline_state)),
    "poly": Transform(_polynomial, ("degree",), _from_counts(_polynomial_state)),
    "center": _centring(scaled=False),
    "scale": _centring(scaled=True),
    "I": Transform(lambda column: column),
    "date": Transform(as_dates, ("date_format",)),
    **{part: _part_of_date(part) for part in ("year", "quarter", "month", "weekday", "hour")},
    **{name: _arithmetic(name, function) for name, function in _ARITHMETIC.items()},
    "==": _equality(True),
    "!=": _equality(False),
}
