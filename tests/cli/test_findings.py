import json

import pandas as pd
import pytest

from dask_gpulda import LDA, inspection
from dask_gpulda.cli.tables import records
from tests.cli.conftest import command, documents

#: Even rows are about space, and they thin out as the days go by.
ROWS = [row for row in range(200) if row % 2 or row < 100 or row % 10 == 0]
POSTS = pd.DataFrame(
    {
        "text": pd.Series(documents(200))[ROWS].tolist(),
        "desk": ["science" if row % 2 == 0 or row % 7 == 0 else "food" for row in ROWS],
        "age": [20 + row % 31 for row in ROWS],
        "author": [f"{row % 25:03}" for row in ROWS],
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(ROWS, "D"),
    }
)


@pytest.fixture(scope="module")
def posts(tmp_path_factory):
    path = tmp_path_factory.mktemp("posts") / "posts.csv"
    POSTS.to_csv(path, index=False)
    return path


@pytest.mark.parametrize(
    ("name", "flags", "arguments"),
    [
        (
            "effects",
            ["--formula", "desk + age + bs(day, df=4)", "--cluster", "author"],
            {"formula": "desk + age + bs(day, df=4)", "data": POSTS, "cluster": "author"},
        ),
        ("prevalence", [], {}),
        (
            "prevalence",
            ["--groups", "desk", "--dates", "day", "--period", "quarter", "--cluster", "author"],
            {"groups": POSTS[["day", "desk"]], "period": "quarter", "cluster": POSTS["author"]},
        ),
        ("trends", ["--dates", "day"], {"dates": POSTS["day"]}),
        (
            "words-by",
            ["--groups", "desk", "--topic", "1", "--words", "2"],
            {"groups": POSTS["desk"], "topics": 1, "n_words": 2},
        ),
        ("correlations", [], {}),
    ],
)
def test_a_csv_file_gives_what_the_typed_frame_does(model, posts, name, flags, arguments):
    lda = LDA.load(model).set_params(device="cpu")
    expected = getattr(inspection, name.replace("-", "_"))(lda, POSTS["text"], **arguments)
    given = name, model, posts, "--text-column", "text", "--device", "cpu", *flags
    assert json.loads(command(*given, "--json").stdout) == records(expected)
    assert expected["name"][0] in command(*given).stdout


def test_json_has_every_digit_of_a_small_number():
    table = pd.DataFrame(
        {"p_value": [1.2345e-12, None], "day": pd.PeriodIndex(["2024", None], freq="Y")}
    )
    assert records(table) == [
        {"p_value": 1.2345e-12, "day": "2024"},
        {"p_value": None, "day": None},
    ]


def test_bad_flags_name_their_cause(model, posts):
    for flags, message in [
        (["effects", "--formula", "open('x')"], "runs no code"),
        (["effects", "--formula", "height"], "height"),
        (["words-by"], "needs --groups"),
        (["shares-by", "--groups", "day", "--period", "year"], "need --dates"),
        (["prevalence", "--date-format", "%Y"], "need --dates"),
        (["words-by", "--groups", "desk", "--topic", "Oil"], "Oil"),
    ]:
        assert message in command(flags[0], model, posts, *flags[1:], code=2).output
