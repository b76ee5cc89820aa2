"""Reads a formula in formulaic's syntax into plain data. Nothing in a formula is ever run as code.

formulaic finds the terms. Each of their factors becomes an `Expression`, in which only the
functions of `transforms.TRANSFORMS` can occur.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping
from typing import Any

import formulaic
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term

from dask_gpulda.errors import InputError
from dask_gpulda.findings.transforms import TRANSFORMS, Expression, columns_in

_OPERATORS = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}


def terms_of(formula: str) -> list[dict[str, Expression]]:
    """Each term's factors, by their text. The intercept has none."""
    if not isinstance(formula, str) or not formula.strip():
        raise InputError(f"a formula is text such as 'party + bs(day, df=5)', not {formula!r:.60}")
    try:
        parsed = formulaic.Formula(formula.strip().removeprefix("~"))
    except (FormulaicError, SyntaxError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"the formula {formula!r} cannot be read: {cause}") from None
    if not isinstance(parsed, formulaic.SimpleFormula):
        raise InputError(
            f"the topics are what a formula explains, so give one right-hand side, not {formula!r}"
        )
    if not len(parsed):
        raise InputError(f"the formula {formula!r} has no term")
    return [
        {factor.expr: _factor(factor) for factor in term.factors if factor.expr != "1"}
        for term in parsed
    ]


def columns_of(formula: str) -> list[str]:
    """The columns that `formula` names, in order.

    Examples
    --------
    >>> columns_of("party * bs(`day of sale`, df=4)")
    ['party', 'day of sale']
    """
    return columns_in(factor for term in terms_of(formula) for factor in term.values())


def full_rank(
    terms: list[dict[str, Expression]], is_category: Mapping[str, bool]
) -> Iterator[list[tuple[str, bool]]]:
    """The products of factors that span `terms` once: each factor, and whether it drops a level."""
    # formulaic works that out from the kinds of the factors, so it is shown two made-up rows.
    alias = {text: f"factor{number}" for number, text in enumerate(is_category)}
    rows = {
        alias[text]: pd.Categorical(["a", "b"]) if category else [0.0, 1.0]
        for text, category in is_category.items()
    }
    intercept = [Factor("1", eval_method="literal")]
    plain = [
        Term([Factor(alias[text], eval_method="lookup") for text in term] or intercept)
        for term in terms
    ]
    matrix = formulaic.SimpleFormula(plain).get_model_matrix(pd.DataFrame(rows, index=range(2)))
    text_of = {name: text for text, name in alias.items()}
    for encoded in matrix.model_spec.structure:
        for product in encoded.scoped_terms:
            yield [(text_of[one.factor.expr], one.reduced) for one in product.factors]


def _factor(factor: Factor) -> Expression:
    if factor.eval_method is Factor.EvalMethod.LOOKUP:
        return {"column": factor.expr}
    quoted = re.sub(r"`([^`]*)`", lambda name: f"Q({name[1]!r})", factor.expr)
    expression = _expression(ast.parse(quoted, mode="eval").body)
    if not columns_in([expression]):
        raise InputError(f"{factor.expr} in the formula names no column")
    return expression


def _expression(node: ast.expr) -> Expression:
    match node:
        case ast.Name(id=name) | ast.Call(ast.Name(id="Q"), [ast.Constant(value=str(name))], []):
            return {"column": name}
        case ast.Constant(value=str() | int() | float() as value):
            return {"value": value}
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return {"transform": "-", "of": [{"value": 0}, _expression(operand)]}
        case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]) if (
            type(operator) in _OPERATORS
        ):
            operands = [_expression(left), _expression(right)]
            return {"transform": _OPERATORS[type(operator)], "of": operands}
        case ast.Call(func=function, args=[first, *rest], keywords=keywords):
            name = ast.unparse(function).removeprefix("np.")
            if name in TRANSFORMS:
                options = _options(node, TRANSFORMS[name].options, rest, keywords)
                return {"transform": name, "of": [_expression(first)], "options": options}
    allowed = ", ".join(name for name in TRANSFORMS if name.isidentifier())
    raise InputError(
        f"{ast.unparse(node)} is not allowed in a formula, which runs no code: it may have "
        f"columns, arithmetic, comparisons and {allowed}. A name with a dot or a space goes in "
        "`backticks`"
    )


def _options(
    call: ast.expr, known: tuple[str, ...], values: list[ast.expr], keywords: list[ast.keyword]
) -> dict[str, Any]:
    given = dict(zip(known, values, strict=False)) | {one.arg: one.value for one in keywords}
    if len(given) < len(values) + len(keywords) or not set(given) <= set(known):
        takes = f"only {', '.join(known)}" if known else "nothing"
        raise InputError(f"{ast.unparse(call)} in the formula: beside its column, it takes {takes}")
    return {str(name): _option(value) for name, value in given.items()}


def _option(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=str() | int() | float() as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as value)):
            return -value
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_option(item) for item in items]
        case ast.Call(function, [level], []) | ast.Call(function, [], [ast.keyword(value=level)]):
            # formulaic's and patsy's ways to choose the reference level.
            if ast.unparse(function) in ("contr.treatment", "Treatment"):
                return _option(level)
    raise InputError(
        f"{ast.unparse(node)} is not allowed in a formula: an option is a number, a text or a list"
    )
