"""How columns of dates, tags and labels put documents in groups."""

from datetime import date, datetime, timedelta, timezone

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dask_gpulda import LDA
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import timelines

pytestmark = pytest.mark.filterwarnings("error")

DAYS = ["2024-01-15", "2024-02-05"]
EAST, WEST = (timezone(timedelta(hours=hours)) for hours in (13, -11))


def groups_of(values, period=None, date_format=None):
    """Each row's group as text, and None for the null group."""
    frame = pd.DataFrame({"when": values})
    keys = timelines.grouping(frame, period, date_format).members(frame).keys["when"]
    return [None if pd.isna(key) else str(key) for key in keys]


def sizes(table):
    return {None if pd.isna(key) else str(key): n for key, n in table["documents"].items()}


@pytest.mark.parametrize(
    "values",
    [
        [1705320000, 1707134400],
        ["1705320000.5", "1707134400"],
        ["1705320000000", "1707134400000"],
        [1705320000e6, 1707134400e6],
        [1705320000 * 10**9, 1707134400 * 10**9],
        [45306, 45327.9],
        [20240115, 20240205],
        [20240115235959, 20240205000000],
        ["20240115T101500Z", "2024-02-05T23:59:59.123-11:00"],
        ["2024年1月15日", "2024. 2. 5."],
        ["Mon, 15 Jan 2024 23:00:00 EST", "Mon, 5 Feb 24 00:10 +0100 (CET)"],
        ["Mon Jan 15 23:19:24 +0000 2024", "05/Feb/2024:13:55:36 -0700"],
        ["January 15th, 2024 at 3:05 PM", "05-Feb-24"],
        ["15/01/2024", "05/02/2024 10:00"],
        ["1/15/24 3:05 PM", "2/5/24"],
        ["15.1.2024", "2024-02-05"],
        [datetime(2024, 1, 15, 1, tzinfo=EAST), datetime(2024, 2, 5, 23, tzinfo=WEST)],
        pd.array([date(2024, 1, 15), date(2024, 2, 5)], pd.ArrowDtype(pa.date32())),
        pd.array(
            pd.to_datetime(DAYS).tz_localize("Asia/Tokyo"), "timestamp[us, tz=Asia/Tokyo][pyarrow]"
        ),
        pd.Categorical(pd.to_datetime(DAYS)),
    ],
    ids=lambda values: str(values[0]),
)
def test_dates_are_read_as_people_and_programs_write_them(values):
    assert groups_of(values, "day") == DAYS


@pytest.mark.parametrize(
    ("values", "period", "expected"),
    [
        (["2021", "2022", "NA", " n/a", "", None], "month", ["2021", "2022", *[None] * 4]),
        ([1790.0, np.nan], "day", ["1790", None]),
        (["2021", "2022-03-04"], "month", ["2021", "2022"]),
        (["2021-03", "Apr 2021", "05/2021"], "week", ["2021-03", "2021-04", "2021-05"]),
        ([202103, 2021.1], "day", ["2021-03", "2021-10"]),
        (["2021Q2", "Q3 2021"], "month", ["2021Q2", "2021Q3"]),
        ([2021.083, 2021.5, 2021.999], "quarter", ["2021Q1", "2021Q3", "2021Q4"]),
        (["1499-12-31", "1969", "1970", None], "decade", ["1490", "1960", "1970", None]),
        ([-86_400 * 4000, 1705320000], "year", ["1959", "2024"]),
        (["01/01/2024", "02/02/2024"], "month", ["2024-01", "2024-02"]),
        (["0001-01-01T00:00:00", "9999-12-31", DAYS[0]], "year", [None, None, "2024"]),
        (np.array(["9999-12-31", DAYS[0]], "M8[s]"), "year", [None, "2024"]),
        ([None, None], "month", [None, None]),
    ],
)
def test_a_period_is_no_shorter_than_the_dates_tell(values, period, expected):
    assert groups_of(values, period) == expected


def test_a_date_format_is_followed():
    assert groups_of(["01/02/2024", "NA"], None, "%d/%m/%Y") == ["2024-02", None]
    assert groups_of([2021.0, np.nan], None, "%Y") == ["2021", None]
    zoned = ["31/01/24 23:00 -1100", "01/02/24 01:00 +1300"]
    assert groups_of(zoned, None, "%d/%m/%y %H:%M %z") == ["2024-01", "2024-02"]


@pytest.mark.parametrize(
    ("values", "date_format", "message"),
    [
        (["01/02/2024", "03/04/2024"], None, "not clear; give the date_format"),
        (["15/01/24", "16/01/24"], None, "day first or year first"),
        (["15/01/2024", "01/15/2024"], None, "mixes"),
        (["15/01/2024"] * 20 + ["01/15/2024", "01/02/2024"], None, "mixes.*01/15/2024"),
        ([1705320000, 45306] * 5, None, "5 of the 10 values"),
        ([np.inf, 2024], None, "'inf' is not a date"),
        ([150_000, 2_000_000], None, "is not a date"),
        (["Jan 15", "Feb 5"], None, "'Jan 15' is not a date"),
        (DAYS, "%d/%m/%Y", "not a date like '%d/%m/%Y'"),
        (DAYS, "mixed", "must have a year"),
        (DAYS, "%Y-%Q", "cannot be used"),
    ],
)
def test_a_column_without_one_clear_convention_is_refused(values, date_format, message):
    with pytest.raises(InputError, match=message):
        groups_of(values, "month", date_format)


def test_a_few_bad_dates_are_counted_in_a_warning():
    with pytest.warns(UserWarning, match="2 of the dates in column 'when', such as '2024-13-45'"):
        assert groups_of([*DAYS * 3, "2024-13-45", "soon"], "day") == [*DAYS * 3, None, None]
    with pytest.warns(UserWarning, match="1 of the dates .* do not give their day"):
        assert groups_of([*DAYS, "2024"], "day") == [*DAYS, None]


def test_one_partition_settles_the_convention_for_all(model_on_device, texts):
    dates = ["01/02/2024"] * 10 + [None] * 10 + ["03/04/2024"] * 9 + ["04/13/2024"]
    news = dd.from_pandas(pd.DataFrame({"text": texts[:30], "date": dates}), npartitions=3)
    found = model_on_device.shares_by(news["text"], news["date"], period="month")
    assert sizes(found) == {"2024-01": 10, "2024-03": 9, "2024-04": 1, None: 10}
    found = model_on_device.shares_by(news["text"], news["date"], period="decade")
    assert sizes(found) == {"2020": 20, None: 10}


TAGS = [["a", "b", "a"], ["b"], [], None]


@pytest.mark.parametrize(
    "tags",
    [
        TAGS,
        pd.Series(TAGS, dtype=pd.ArrowDtype(pa.list_(pa.string()))),
        pa.array(TAGS).to_pandas(),
        ["['a' 'b']", '["b"]', "[]", None],
        dd.from_pandas(pd.Series(TAGS), npartitions=2),
    ],
    ids=["lists", "arrow", "arrays", "text", "dask"],
)
def test_a_document_counts_once_under_each_of_its_tags(model_on_device, texts, tags):
    found = model_on_device.shares_by(texts[:4], tags)
    assert sizes(found) == {"a": 1, "b": 2, None: 2}
    means = model_on_device.transform(texts[:2]).mean(axis=0)
    np.testing.assert_allclose(found.loc["b"].iloc[2:], means, atol=1e-6)


def test_tags_combine_with_other_columns(model, texts):
    columns = {"tags": [["a", "b"], ["b"]], "day": pd.to_datetime(DAYS), "by": [[1, 2], [1]]}
    found = model.shares_by(texts[:2], pd.DataFrame(columns))
    assert [(tag, day.month, by) for tag, day, by in found.index] == [
        *[("a", 1, 1), ("a", 1, 2), ("b", 1, 1), ("b", 1, 2)],
        ("b", 2, 1),
    ]


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_blanks_get_a_label_and_two_spellings_a_warning(model, texts, dtype):
    labels = pd.Series(["Sales", "sales ", "", " ", "NA", "[draft]", None], dtype=dtype)
    with pytest.warns(UserWarning, match="'Sales' and 'sales '"):
        found = model.shares_by(texts[:7], labels)
    assert sizes(found) == {"(blank)": 2, "NA": 1, "Sales": 1, "sales ": 1, "[draft]": 1, None: 1}


def test_plain_numbers_make_a_timeline_of_few_points():
    days = pd.DataFrame({"day": np.arange(1, 1000)})
    timeline = timelines.timeline(days)
    assert (timeline.unit, timeline.first, timeline.last) == (None, 1, 999)
    assert np.unique(timeline.keys(days["day"])).tolist() == list(range(0, 1000, 10))
    years = pd.DataFrame({"year": ["1990", "2020", None]})
    times = timelines.timeline(years).times(years["year"])
    np.testing.assert_allclose(times, [1990.5, 2020.5, np.nan], atol=0.01)


def test_each_heading_of_shares_by_group_is_distinct():
    lda = LDA.from_topic_word(np.eye(2), ["documents", "desk"])
    desks = pd.DataFrame({"desk": ["a"]})
    table = lda.shares_by(["documents"], desks, names=True).reset_index()
    assert list(table) == ["desk", "documents", "without_topic", "documents (0)", "desk (1)"]
    with pytest.raises(InputError, match="several columns called 'desk'"):
        lda.shares_by(["documents"], desks[["desk", "desk"]])


@pytest.mark.parametrize("n_partitions", [1, 3])
def test_numbers_that_are_text_come_in_the_order_of_numbers(n_partitions):
    frame = pd.DataFrame({"text": "tide", "stars": ["10", "n/a", "2", None, "1", "02"]})
    frame = dd.from_pandas(frame, n_partitions)
    found = LDA.from_topic_word([[1, 0]], ["tide", "oven"]).shares_by(frame.text, frame.stars)
    assert found.index.fillna("").tolist() == ["1", "02", "2", "10", "n/a", ""]
