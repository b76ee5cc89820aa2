import json

import dask.dataframe as dd
import formulaic
import numpy as np
import pandas as pd
import pytest

from dask_gpulda.base import alignment
from dask_gpulda.errors import InputError
from dask_gpulda.findings.design import Design, learn_design
from dask_gpulda.findings.summaries import ValueCounts

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "party": RNG.choice(["D", "R", "Whig"], 300),
        "region": RNG.choice(["north", "south"], 300),
        "age": RNG.uniform(20, 80, 300),
        "rank": RNG.choice([2, 10, 33], 300),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(0, 700, 300), "D"),
    }
)


@pytest.mark.parametrize(
    "formula",
    [
        "party * region + age",
        "0 + party:region + party:age",
        "party / age + C(rank)",
        "region * bs(age, df=6) + poly(rank, 2)",
        "scale(log(age)) + I(center(age) ** 2) + {rank + 1}",
        "C(party, contr.treatment('R')) + bs(age, knots=[30, 50], degree=2)",
    ],
)
def test_the_matrix_is_formulaics(formula):
    design, expected = learn_design(formula, FRAME), formulaic.model_matrix(formula, FRAME)
    assert design.names == list(expected)
    np.testing.assert_allclose(design.matrix(FRAME), expected.to_numpy(float), atol=1e-9)
    varying = expected.drop(columns="Intercept", errors="ignore").astype(float)
    np.testing.assert_allclose(design.means[design.has_intercept :], varying.mean(), atol=1e-9)
    np.testing.assert_allclose(design.scales[design.has_intercept :], varying.std())


def test_a_natural_spline_spans_what_formulaics_does():
    ours = learn_design("cr(age, df=4)", FRAME).matrix(FRAME)
    theirs = formulaic.model_matrix("0 + cr(age, df=5)", FRAME).to_numpy()
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours @ np.linalg.lstsq(ours, theirs)[0], theirs, atol=1e-9)


def test_partitions_change_no_bit_and_json_loses_none(monkeypatch):
    monkeypatch.setattr(alignment, "RUN", 64)
    formula = "party * scale(age) + bs(day, df=5) + C(month(day))"
    design = learn_design(formula, FRAME)
    lazy = dd.from_pandas(FRAME, 7)
    assert learn_design(formula, lazy).to_json() == design.to_json()
    loaded = Design.from_json(json.loads(json.dumps(design.to_json())))
    assert np.array_equal(loaded.matrix(FRAME[5:9]), design.matrix(FRAME)[5:9])


@pytest.mark.parametrize(
    "column",
    [
        ["2024-01-01", "9999-12-31", "0001-01-01", "2025-01-01"],
        np.array(["2024-01-01", "9999-12-31", "0001-01-01", "2025-01-01"], "M8[us]"),
        ["2024", "?", "-", "2025"],
    ],
)
def test_what_is_missing_among_groups_of_dates_is_missing_in_a_formula(column):
    frame = pd.DataFrame({"day": column})
    found = learn_design("day", frame).matrix(frame)[:, 1]
    np.testing.assert_allclose(found, [2024, np.nan, np.nan, 2025], atol=0.01)


def test_text_that_is_all_dates_is_not_taken_for_categories():
    design = learn_design("day", pd.DataFrame({"day": ["2024/1/31", "2025/1/31"]}))
    assert design.names == ["Intercept", "day"]
    with pytest.raises(InputError, match="can be given its format"):
        learn_design("day", pd.DataFrame({"day": ["01/02/2024", "03/02/2024"]}))


def test_a_date_with_a_format_is_on_its_writers_clock():
    frame = pd.DataFrame({"sent": ["31.01.2024 23:00 -0500", None, "01.02.2024 01:00 +0900"]})
    design = learn_design("month(date(sent, '%d.%m.%Y %H:%M %z'))", frame)
    np.testing.assert_array_equal(design.matrix(frame)[:, 1], [1, np.nan, 2])
    with pytest.raises(InputError, match="'%Q' cannot be used"):
        learn_design("date(sent, '%Q')", frame)


def test_dates_are_years_whether_typed_or_text():
    formula = "date(day) + I(day >= '2025-01-01') + I(party == 'R')"
    matrix = learn_design(formula, FRAME).matrix(FRAME)
    np.testing.assert_allclose(
        matrix[:, 1], 2024 + (FRAME.day - FRAME.day.min()).dt.days / 365.25, 0, 0.02
    )
    assert np.array_equal(matrix[:, 2:].T, [FRAME.day.dt.year > 2024, FRAME.party == "R"])
    text = FRAME.assign(day=FRAME.day.dt.strftime("%Y-%m-%dT%H:%M:%S+02:00"))
    assert np.array_equal(learn_design(formula, text).matrix(text), matrix)
    text = FRAME.assign(day=FRAME.day.dt.strftime("%d/%m/%Y"))
    assert np.array_equal(learn_design("date(day, '%d/%m/%Y')", text).matrix(text), matrix[:, :2])


def test_columns_of_text_as_csv_gives_them_are_the_typed_columns():
    typed = FRAME.assign(age=FRAME.age.round(3).mask(FRAME.age < 25), code=FRAME["rank"] + 1000)
    text = typed.astype(str).fillna("NA").assign(code="0" + typed.code.astype(str))
    design = learn_design(formula := "party + age + rank + day", typed)
    assert learn_design(formula, text).to_json() == design.to_json()
    assert learn_design("code", text).names[1:] == ["code[T.01010]", "code[T.01033]"]
    written_out = text.assign(day=FRAME.day.dt.strftime("%d %B %Y"))
    np.testing.assert_array_equal(design.matrix(written_out), design.matrix(typed))
    with pytest.raises(InputError, match="can be given its format"):
        design.matrix(text.assign(day="01/02/2024"))


def test_missing_values_and_new_categories():
    design = learn_design("party + bs(age, df=4)", FRAME)
    new = pd.DataFrame({"party": [None, " ", "R", "Green"], "age": [40, 40, None, 500]})
    with pytest.raises(InputError, match="new category 'Green'"):
        design.matrix(new)
    missing = np.isnan(design.matrix(new[:3]))
    assert missing.sum(axis=1).tolist() == [2, 2, 4]
    matrix, complete = design.as_sparse(pd.concat([new, FRAME[:1]]), new_as_missing=True)
    assert complete.tolist() == [False] * 4 + [True]
    assert not matrix[:3].toarray()[missing].any()
    assert design.terms == [(range(1), False), (range(1, 3), True), (range(3, 7), True)]
    assert np.array_equal(matrix.toarray()[3, 3:], design.matrix(FRAME)[FRAME.age.argmax(), 3:])


def test_a_categorical_column_keeps_its_order():
    frame = FRAME.assign(party=pd.Categorical(FRAME.party, ["Whig", "unused", "R", "D"]))
    for one in frame, dd.from_pandas(frame, 3):
        assert learn_design("party", one).names == ["Intercept", "party[T.R]", "party[T.D]"]


@pytest.mark.parametrize("formula", ["party * age", "0 + party + age"])
def test_raw_coefficients_give_the_same_predictions(formula):
    design = learn_design(formula, FRAME)
    coefficients = np.random.default_rng(1).normal(size=(len(design.names), 3))
    raw = design.matrix(FRAME) @ design.raw_coefficients(coefficients)
    np.testing.assert_allclose(raw, design.scaled(design.matrix(FRAME)) @ coefficients)


def test_quantiles_of_many_distinct_values_are_close():
    column = np.random.default_rng(2).lognormal(0, 3, 60_000)
    seen = ValueCounts.merged([ValueCounts.of(part) for part in np.split(column, 3)])
    fractions = np.array([0.1, 0.5, 0.9])
    assert len(seen.values) <= 1 << 14
    np.testing.assert_allclose(seen.quantiles(fractions), np.quantile(column, fractions), 0.01)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("open('notes.txt')", "runs no code"),
        ("age.mean()", "runs no code"),
        ("{[one for one in age]}", "runs no code"),
        ("bs(age, df=len(age))", "an option is a number"),
        ("bs(age, colour=3)", "takes only df, knots, degree"),
        ("bs(age, df=1)", "df must be a whole number, 3"),
        ("share ~ party", "one right-hand side"),
        ("party +* age", "cannot be read"),
        ("height", "names 'height', but the columns are"),
        ("log(age - 50)", "log has no value for -"),
        ("bs(party)", "not a number or a clear date"),
        ("log(bs(age))", "inside no function"),
        ("C(party, 'Green')", "reference 'Green'"),
        ("C(age) * C(day)", "the most is 10,000"),
    ],
)
def test_bad_formulas_name_their_cause(formula, message):
    with pytest.raises(InputError, match=message):
        learn_design(formula, FRAME)


def test_a_saved_design_can_name_no_other_function():
    saved = learn_design("log(age)", FRAME).to_json()
    saved["factors"]["log(age)"]["transform"] = "print"
    with pytest.raises(InputError, match="not a transform"):
        Design.from_json(saved).matrix(FRAME)
